//! The hot-path chart: for each kind of work, Taproom's CPU per document beside its peer's.
//!
//! Each pair has a scale of its own, because the costs differ tenfold between kinds of work.

use super::seconds;

const WIDTH: usize = 760;
const BARS_LEFT: f64 = 210.0;
const LONGEST_BAR: f64 = 330.0;
const FIRST_PAIR_TOP: usize = 56;
const PAIR_HEIGHT: usize = 56;
const TITLE: &str = "Server CPU per document (shorter is better; each pair has its own scale)";

pub struct Pair {
    pub work: &'static str,
    pub peer: String,
    pub taproom_seconds: f64,
    pub peer_seconds: f64,
}

pub fn draw(pairs: &[Pair]) -> String {
    let height = FIRST_PAIR_TOP + PAIR_HEIGHT * pairs.len();
    let mut lines = vec![
        format!(
            r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" role="img" font-family="system-ui, sans-serif" font-size="13" fill="#24292f">"##
        ),
        format!("<title>{TITLE}</title>"),
        r##"<rect width="100%" height="100%" rx="6" fill="#fff"/>"##.to_owned(),
        format!(r#"<text x="16" y="30" font-size="15" font-weight="600">{TITLE}</text>"#),
    ];
    for (pair, top) in pairs.iter().zip((FIRST_PAIR_TOP..).step_by(PAIR_HEIGHT)) {
        let longest = pair.taproom_seconds.max(pair.peer_seconds);
        let bar = |top: usize, name: &str, cost: f64, colour: &str| {
            let width = LONGEST_BAR * cost / longest;
            format!(
                r#"<rect x="{BARS_LEFT}" y="{top}" width="{width:.1}" height="18" rx="2" fill="{colour}"/><text x="{:.1}" y="{}">{} · {name}</text>"#,
                BARS_LEFT + width + 8.0,
                top + 14,
                seconds(cost)
            )
        };
        lines.extend([
            format!(r#"<text x="16" y="{}">{}</text>"#, top + 24, pair.work),
            bar(top, "Taproom", pair.taproom_seconds, "#c8760a"),
            bar(top + 21, &pair.peer, pair.peer_seconds, "#9aa4af"),
        ]);
    }
    lines.push("</svg>\n".to_owned());
    lines.join("\n")
}
