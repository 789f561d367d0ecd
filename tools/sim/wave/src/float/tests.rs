use super::{Exact, Format, Rounding, half};

fn same(ours: f64, host: f64) -> bool {
    ours.to_bits() == host.to_bits() || ours.is_nan() && host.is_nan()
}

#[test]
fn an_exact_fma_rounds_like_the_hosts() {
    let rng = &mut fastrand::Rng::with_seed(1);
    for _ in 0..200_000 {
        let [a, b, c] = [(); 3]
            .map(|()| f64::from_bits(rng.u64(..) >> rng.u32(..2) & u64::MAX << rng.u32(..64)));
        // A sum that nearly cancels shows the low bits of the product.
        let c = if rng.bool() { c } else { -a * b };
        let ours = Format::F64.encode(Exact::product(a, b).plus(c), Rounding::NearestEven);
        assert!(
            same(f64::from_bits(ours), a.mul_add(b, c)),
            "{a:e} * {b:e} + {c:e}"
        );
    }
}

#[test]
fn directed_roundings_bracket_the_value() {
    let rng = &mut fastrand::Rng::with_seed(2);
    for _ in 0..200_000 {
        let value = (rng.f64() - 0.5) * 2f64.powi(rng.i32(-160..140));
        let round =
            |rounding| f32::from_bits(Format::F32.encode(Exact::of(value), rounding) as u32);
        let (down, up) = (round(Rounding::Down), round(Rounding::Up));
        assert!(
            f64::from(down) < value && value < f64::from(up) && down.next_up() == up,
            "{value:e}"
        );
        assert_eq!(
            round(Rounding::TowardZero),
            if value < 0.0 { up } else { down }
        );
        assert_eq!(round(Rounding::NearestEven), value as f32);
    }
}

#[test]
fn fast_half_conversions_agree_with_the_general_ones() {
    for bits in 0..=0xffff {
        let value = Format::F16.decode(bits.into());
        assert!(same(half::widen(bits), value), "{bits:#x}");
        let tie = (value + Format::F16.decode(u64::from(bits) + 1)) / 2.0;
        for value in [value, tie, tie.next_up(), tie.next_down(), 2.0 * value]
            .into_iter()
            .filter(|value| !value.is_nan())
        {
            assert_eq!(
                u64::from(half::narrow(value)),
                Format::F16.nearest(value),
                "{value:e}"
            );
        }
    }
}

#[test]
fn byte_formats_have_their_published_ranges() {
    for (format, largest, smallest_power, nans) in [
        (Format::E4M3, 448.0, -9, 2),
        (Format::E5M2, 57344.0, -16, 6),
        (Format::E4M3_FNUZ, 240.0, -10, 1),
        (Format::E5M2_FNUZ, 57344.0, -17, 1),
    ] {
        let values = || (0..256).map(|bits| (bits, format.decode(bits)));
        assert_eq!(
            values()
                .map(|(_, value)| value)
                .filter(|value| value.is_finite())
                .fold(0.0, f64::max),
            largest
        );
        assert_eq!(format.decode(1), 2f64.powi(smallest_power));
        assert_eq!(values().filter(|(_, value)| value.is_nan()).count(), nans);
        assert!(values().all(|(bits, value)| value.is_nan() || format.nearest(value) == bits));
        assert!(!format.decode(format.nearest(2.0 * largest)).is_finite());
    }
}
