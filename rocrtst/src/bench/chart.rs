//! The ratios as a bar chart, on a logarithmic scale.

const ROW: usize = 18;
/// Where a ratio of one is, and how far each factor of ten reaches.
const AXIS: f64 = 360.0;
const DECADE: f64 = 140.0;

pub fn svg(ratios: &[(&str, f64)]) -> String {
    let (bottom, across) = (30 + ROW * ratios.len(), |ratio: f64| {
        AXIS + DECADE * ratio.log10()
    });
    let grid = [1.0, 5.0, 10.0, 100.0].map(|ratio| {
        let x = across(ratio);
        format!("<path d='M{x:.0} 24V{bottom}' stroke='#bbb'/><text x='{x:.0}' y='18' text-anchor='middle'>{ratio}x</text>\n")
    });
    let bars = ratios.iter().enumerate().map(|(row, (name, ratio))| {
        let (y, end) = (38 + ROW * row, across(*ratio));
        let colour = if *ratio < 1.0 { "#c0392b" } else { "#2874a6" };
        format!(
            "<text x='10' y='{}'>{name}</text><path d='M{AXIS} {y}H{end:.0}' stroke='{colour}' stroke-width='12'/>\
             <text x='{:.0}' y='{0}'>{}x</text>\n",
            y + 4, end.max(AXIS) + 5.0, crate::report::figure(*ratio)
        )
    });
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 820 {}' font-family='sans-serif' font-size='12'>\n\
         <rect width='100%' height='100%' fill='white'/>\
         <text x='10' y='18' font-weight='bold'>Stock's host time over ours, on the simulator</text>\n{}{}</svg>\n",
        bottom + 10,
        grid.concat(),
        bars.collect::<String>()
    )
}
