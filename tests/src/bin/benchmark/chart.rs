//! The chart of docs/performance.md.

const LABELS: f64 = 220.0;
const BARS: f64 = 420.0;
const ROW: usize = 28;

/// Each row is a name, its median and its 99th percentile, in ms.
pub fn of(rows: &[(&str, f64, f64)]) -> String {
    let scale = BARS / rows.iter().map(|(_, _, p99)| *p99).fold(0.0, f64::max);
    let bars = rows.iter().enumerate().map(|(index, (name, median, p99))| {
        let is_ours = name.starts_with("HTTP") || name.starts_with("anima");
        let (top, colour) = (ROW * (index + 1) + 12, if is_ours { "#1a7f5a" } else { "#6e7781" });
        let (bar, line) = (median * scale, p99 * scale);
        format!(
            "<g transform='translate({LABELS} {top})'><text x='-10' y='14' text-anchor='end'>{name}</text>\
             <rect width='{bar:.1}' height='18' fill='{colour}'/><path d='M0 9h{line:.1}v-5v10' stroke='{colour}' fill='none'/>\
             <text x='{line:.1}' dx='8' y='14'>{median:.1}</text></g>\n"
        )
    });
    let (width, height) = (LABELS + BARS + 60.0, ROW * (rows.len() + 2));
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{height}' font-family='sans-serif' font-size='13'>\n\
         <rect width='100%' height='100%' fill='white'/>\n\
         <text x='{LABELS}' y='24' font-weight='bold'>/bin/true: median ms, and a line to the 99th percentile</text>\n{}</svg>\n",
        String::from_iter(bars)
    )
}
