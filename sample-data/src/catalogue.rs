//! Breweries and their beers, with the members and keys of Couchbase's sample.
//!
//! As there, an unknown value is zero or the empty string, and some documents lack `geo`, or `style`
//! and `category`, so that views written for this sample meet the gaps that real data has.

use std::collections::HashSet;

use serde_json::json;

use crate::dice::Dice;
use crate::names::slug;
use crate::places::{self, Place};
use crate::styles::{PORTER, STYLES, Style, flavours};
use crate::{Document, reviews};

const BREWERIES: usize = 1_400;

const KINDS_OF_BREWERY: [&str; 5] = [
    "A family brewery",
    "A small brewpub",
    "A worker-owned brewery",
    "An independent brewery",
    "A ten-barrel brewhouse",
];
const PREMISES: [&str; 6] = [
    "a former dairy",
    "an old tram shed",
    "a grain store",
    "a boatyard",
    "a print works",
    "a bakery",
];
const FINISHES: [&str; 6] = ["dry", "soft", "long", "crisp", "warming", "gently bitter"];
const SERVINGS: [&str; 5] = [
    "Brewed all year.",
    "Brewed once a year, in small batches.",
    "Unfiltered and bottle-conditioned.",
    "On draught at the brewery, and in cans.",
    "The first recipe we ever brewed.",
];

struct Brewery {
    key: String,
    name: String,
    place: Place,
}

/// Each brewery, followed by its beers and their comments.
pub(crate) fn documents() -> impl Iterator<Item = Document> {
    let places = places::weighted();
    let featured = featured_brewery(places[0]);
    let mut dice = Dice::named("breweries");
    let mut taken = HashSet::from([slug("Copper Heron")]);
    let others = std::iter::repeat_with(move || {
        let place = *dice.pick(&places);
        let name = place.language.name(&mut dice);
        taken
            .insert(slug(&name))
            .then(|| Brewery::new(place.language.brewery_called(&name, &mut dice), place))
    });
    featured.into_iter().chain(
        others
            .flatten()
            .take(BREWERIES - 1)
            .flat_map(|brewery| brewery.with_beers()),
    )
}

/// The home of [`crate::FEATURED_BEER`]. The manual names it, so no roll of the dice decides it.
fn featured_brewery(place: Place) -> Vec<Document> {
    let brewery = Brewery::new("Copper Heron Brewing".to_owned(), place);
    let mut documents = brewery.with_beers();
    documents.extend(brewery.beer(
        "Harbor Fog Porter",
        Some(&PORTER),
        &mut Dice::named("featured"),
    ));
    documents
}

impl Brewery {
    fn new(name: String, place: Place) -> Self {
        Self {
            key: slug(&name),
            name,
            place,
        }
    }

    fn with_beers(&self) -> Vec<Document> {
        let mut dice = Dice::named(&self.key);
        let mut documents = vec![self.document(&mut dice)];
        let beer_count = match dice.roll(1..=100) {
            1..=6 => 0,
            7..=86 => dice.roll(1..=5),
            87..=98 => dice.roll(6..=14),
            _ => dice.roll(20..=46),
        };
        let mut names = HashSet::new();
        while names.len() < beer_count as usize {
            let style = dice.pick(&STYLES);
            let name = format!("{} {}", self.place.language.name(&mut dice), style.label);
            if names.insert(name.clone()) {
                documents.extend(self.beer(&name, dice.percent(92).then_some(style), &mut dice));
            }
        }
        documents
    }

    fn document(&self, dice: &mut Dice) -> Document {
        let place = &self.place;
        // 555-01xx numbers and .example domains are reserved, so they reach nobody.
        let phone = match place.country {
            "United States" | "Canada" => format!("555-01{:02}", dice.roll(0..=99)),
            _ => String::new(),
        };
        let description = format!(
            "{} in {}, at work in {} since {}.",
            dice.pick(&KINDS_OF_BREWERY),
            place.city,
            dice.pick(&PREMISES),
            dice.roll(1948..=2018),
        );
        let mut body = json!({
            "name": self.name,
            "city": place.city,
            "state": place.state,
            "code": place.postcode,
            "country": place.country,
            "phone": phone,
            "website": format!("https://{}.example/", self.key.replace('_', "-")),
            "type": "brewery",
            "updated": dice.timestamp(2019..=2021),
            "description": description,
            "address": Vec::from_iter(dice.percent(82).then(|| place.language.street_address(dice))),
        });
        if dice.percent(91) {
            let mut near = |degrees: f64| {
                ((degrees * 1e4).round() + f64::from(dice.roll(0..=200)) - 100.0) / 1e4
            };
            body["geo"] = json!({
                "accuracy": "APPROXIMATE",
                "lat": near(place.latitude),
                "lon": near(place.longitude),
            });
        }
        Document {
            key: self.key.clone(),
            body: body.to_string(),
        }
    }

    /// A beer's comments, then the beer.
    fn beer(&self, name: &str, style: Option<&Style>, dice: &mut Dice) -> Vec<Document> {
        let mut body = json!({
            "name": name,
            "abv": f64::from(style.map_or(0, |style| dice.roll(style.abv_tenths.clone()))) / 10.0,
            "ibu": style.map_or(0, |style| dice.roll(style.ibu.clone())),
            "srm": style.map_or(0, |style| dice.roll(style.srm.clone())),
            "upc": 0,
            "type": "beer",
            "brewery_id": self.key,
            "updated": dice.timestamp(2019..=2021),
            "description": style.map(|style| describe(style, dice)).unwrap_or_default(),
        });
        if let Some(style) = style {
            body["style"] = style.name.into();
            body["category"] = style.category.into();
        }
        let key = format!("{}-{}", self.key, slug(name));
        reviews::review(
            &key,
            &body.to_string(),
            style.map_or("", |style| style.name),
        )
    }
}

fn describe(style: &Style, dice: &mut Dice) -> String {
    let (leading, trailing) = flavours(style.name).split_at(3);
    format!(
        "Notes of {} and {}, with a {} finish. {}",
        dice.pick(leading),
        dice.pick(trailing),
        dice.pick(&FINISHES),
        dice.pick(&SERVINGS),
    )
}
