use super::*;

#[test]
fn a_range_is_filled_exactly_across_nodes() {
    let tree = Branch::<Branch<Leaf>>::default();
    let middle = 3 * Branch::<Leaf>::KEYS;
    let keys = middle - 700..middle + 5;
    tree.fill(keys.clone(), 9);
    for key in keys.start - 600..keys.end + 600 {
        assert_eq!(tree.get(key) == Some(9), keys.contains(&key), "{key}");
    }
    assert_eq!(tree.get(middle + Branch::<Branch<Leaf>>::KEYS), None);
}
