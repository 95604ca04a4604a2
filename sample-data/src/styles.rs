//! Beer styles: what each is called, how strong, bitter and dark it is, and what it tastes of.

use std::ops::RangeInclusive;

pub(crate) struct Style {
    pub(crate) name: &'static str,
    pub(crate) category: &'static str,
    /// What a label calls it.
    pub(crate) label: &'static str,
    pub(crate) abv_tenths: RangeInclusive<u32>,
    pub(crate) ibu: RangeInclusive<u32>,
    pub(crate) srm: RangeInclusive<u32>,
}

const fn style(
    [category, name, label]: [&'static str; 3],
    abv_tenths: RangeInclusive<u32>,
    ibu: RangeInclusive<u32>,
    srm: RangeInclusive<u32>,
) -> Style {
    Style {
        name,
        category,
        label,
        abv_tenths,
        ibu,
        srm,
    }
}

const AMERICAN: &str = "North American Ale";
const BELGIAN: &str = "Belgian and French Ale";
const BRITISH: &str = "British Ale";
const GERMAN_ALE: &str = "German Ale";
const GERMAN_LAGER: &str = "German Lager";
const IRISH: &str = "Irish Ale";

pub(crate) const PORTER: Style = style([IRISH, "Porter", "Porter"], 48..=65, 22..=40, 24..=35);

#[rustfmt::skip]
pub(crate) static STYLES: [Style; 24] = [
    style([AMERICAN, "American-Style Pale Ale", "Pale Ale"], 46..=60, 30..=48, 5..=10),
    style([AMERICAN, "American-Style India Pale Ale", "IPA"], 60..=75, 50..=72, 6..=13),
    style([AMERICAN, "Imperial or Double India Pale Ale", "Double IPA"], 78..=102, 65..=100, 6..=14),
    style([AMERICAN, "American-Style Amber/Red Ale", "Amber Ale"], 46..=62, 25..=42, 11..=18),
    style([AMERICAN, "American-Style Brown Ale", "Brown Ale"], 44..=62, 20..=35, 18..=28),
    style([AMERICAN, "American-Style Imperial Stout", "Imperial Stout"], 82..=120, 50..=80, 36..=40),
    style([AMERICAN, "Golden or Blonde Ale", "Blonde"], 40..=52, 15..=26, 3..=6),
    style([BRITISH, "Extra Special Bitter", "ESB"], 48..=60, 30..=46, 9..=16),
    style([BRITISH, "Oatmeal Stout", "Oatmeal Stout"], 44..=62, 24..=40, 28..=40),
    style([BRITISH, "Scotch Ale", "Wee Heavy"], 66..=92, 18..=32, 15..=26),
    style([IRISH, "Classic Irish-Style Dry Stout", "Dry Stout"], 40..=50, 30..=42, 32..=40),
    PORTER,
    style([BELGIAN, "Belgian-Style Dubbel", "Dubbel"], 62..=76, 16..=26, 12..=20),
    style([BELGIAN, "Belgian-Style Tripel", "Tripel"], 76..=96, 22..=38, 4..=7),
    style([BELGIAN, "Belgian-Style White", "Witbier"], 45..=55, 10..=18, 2..=4),
    style([BELGIAN, "French & Belgian-Style Saison", "Saison"], 50..=78, 20..=34, 4..=10),
    style([BELGIAN, "Belgian-Style Fruit Lambic", "Kriek"], 50..=70, 4..=10, 8..=14),
    style([GERMAN_ALE, "South German-Style Hefeweizen", "Hefeweizen"], 48..=56, 10..=16, 3..=7),
    style([GERMAN_ALE, "Kölsch", "Kölsch"], 45..=52, 18..=28, 3..=5),
    style([GERMAN_LAGER, "German-Style Pilsener", "Pils"], 45..=53, 26..=42, 2..=4),
    style([GERMAN_LAGER, "German-Style Märzen", "Märzen"], 54..=62, 18..=25, 8..=15),
    style([GERMAN_LAGER, "German-Style Doppelbock", "Doppelbock"], 70..=92, 17..=26, 14..=25),
    style([GERMAN_LAGER, "German-Style Schwarzbier", "Schwarzbier"], 44..=54, 22..=30, 25..=32),
    style(["North American Lager", "American-Style Lager", "Lager"], 42..=52, 8..=18, 2..=4),
];

/// What a beer of the named style tastes of. It goes by keyword, to suit real beers' styles too.
pub(crate) fn flavours(style_name: &str) -> &'static [&'static str] {
    let is = |keywords: &[&str]| keywords.iter().any(|keyword| style_name.contains(keyword));
    if is(&["Stout", "Porter", "Schwarz"]) {
        &[
            "espresso",
            "dark chocolate",
            "molasses",
            "liquorice",
            "burnt toast",
            "crème brûlée",
        ]
    } else if is(&["Pale Ale", "Bitter"]) {
        &[
            "grapefruit",
            "pine",
            "orange peel",
            "mango",
            "resin",
            "marmalade",
        ]
    } else if is(&["Lambic", "Fruit", "Sour"]) {
        &[
            "sour cherry",
            "almond",
            "oak",
            "green apple",
            "hay",
            "rhubarb",
        ]
    } else if is(&[
        "Amber", "Brown", "Scotch", "Dubbel", "bock", "Märzen", "Barley",
    ]) {
        &[
            "toffee",
            "raisin",
            "hazelnut",
            "bread crust",
            "fig",
            "brown sugar",
        ]
    } else if is(&["Belgian", "weizen", "Wheat"]) {
        &[
            "banana",
            "clove",
            "coriander",
            "white pepper",
            "pear",
            "lemon zest",
        ]
    } else {
        &[
            "fresh bread",
            "honey",
            "cut grass",
            "cracker",
            "meadow flowers",
            "lemon",
        ]
    }
}
