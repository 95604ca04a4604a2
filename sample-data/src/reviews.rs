//! The review layer: users, their comments, and each beer's `ratings` and `comments`.
//!
//! A beer's reviews are seeded by its key, so they do not depend on which other beers there are, or
//! on their order.

use std::collections::{BTreeMap, HashMap};

use serde_json::json;
use serde_json::value::RawValue;

use crate::dice::Dice;
use crate::styles::flavours;
use crate::{Document, FEATURED_BEER, names};

const USERS: u32 = 1_000;

/// The featured beer's reviews: user, stars and text.
#[rustfmt::skip]
const FEATURED_REVIEWS: [(u32, u32, &str); 5] = [
    (42, 5, "Rich molasses and a perfect finish. Do not miss it."),
    (187, 4, "Good body and a clean hit of dark chocolate. A keeper."),
    (525, 5, "Like an espresso on a cold pier. I went back for a case."),
    (640, 5, "Smoky, smooth and never heavy. Worth the trip."),
    (913, 4, "The crème brûlée comes out as it warms. Try it with cheese."),
];

/// What a reviewer who gave one to five stars says first. `{}` is a flavour.
#[rustfmt::skip]
const IMPRESSIONS: [&[&str]; 5] = [
    &["Nothing but {}, and not in a good way.", "Flat and stale, with a trace of {}."],
    &["Thin. The {} is gone after one sip.", "Too much {} for me.", "Promises {} and never delivers."],
    &["Decent, with a little {}.", "Some {} up front, then it fades.", "Easy to drink. Mostly {}."],
    &["Lovely {} on the nose.", "Well balanced, with plenty of {}.", "The {} comes out as it warms.",
      "Good body and a clean hit of {}."],
    &["Layer upon layer of {}.", "The best of its kind I have had: all that {}!",
      "Glorious {} from first sip to last.", "Rich {} and a perfect finish."],
];

#[rustfmt::skip]
const VERDICTS: [&[&str]; 5] = [
    &["I could not finish it.", "Perhaps a bad bottle."],
    &["Once was enough.", "Not worth the price.", "I expected more."],
    &["Fine with a pizza.", "I would not turn one down.", "Better on draught."],
    &["I would order it again.", "Great after a long walk.", "Try it with cheese.", "A keeper."],
    &["Worth the trip.", "I went back for a case.", "My new favourite.", "Do not miss it."],
];

/// The users that reviews refer to: `user:1` to `user:1000`.
pub fn users() -> impl Iterator<Item = Document> + Send {
    let mut dice = Dice::named("users");
    (1..=USERS).map(move |id| Document {
        key: format!("user:{id}"),
        body: json!({
            "type": "user",
            "user_id": id,
            "name": names::handle(&mut dice),
            "joined": dice.timestamp(2016..=2021),
        })
        .to_string(),
    })
}

/// Generates reviews for the beer stored under `key`, and returns the documents to store in its
/// place: its comments, then the beer, with `ratings` and `comments` added as its last members and
/// every other byte as it was. The comments refer to [`users`].
///
/// Returns `None` unless `body` is a JSON object whose `type` is `"beer"` and that has neither of
/// those members.
pub fn add_reviews(key: &str, body: &[u8]) -> Option<Vec<Document>> {
    let body = str::from_utf8(body).ok()?;
    let members: HashMap<String, &RawValue> = serde_json::from_str(body).ok()?;
    let text = |name: &str| serde_json::from_str::<String>(members.get(name)?.get()).ok();
    let is_reviewed = members.contains_key("ratings") || members.contains_key("comments");
    (text("type")? == "beer" && !is_reviewed)
        .then(|| review(key, body, &text("style").unwrap_or_default()))
}

/// As [`add_reviews`], for a `beer` known to be a JSON object with at least one member.
pub(crate) fn review(key: &str, beer: &str, style: &str) -> Vec<Document> {
    let mut dice = Dice::named(key);
    let mut ratings = BTreeMap::new();
    let mut documents = Vec::new();
    if key == FEATURED_BEER {
        for (user_id, stars, text) in FEATURED_REVIEWS {
            ratings.insert(user_id, stars);
            documents.push(comment(key, user_id, text, &mut dice));
        }
    } else {
        ratings = rate(&mut dice);
        for (&user_id, &stars) in &ratings {
            if dice.percent(24) {
                let text = opinion(stars, style, &mut dice);
                documents.push(comment(key, user_id, &text, &mut dice));
            }
        }
    }

    let comments = json!(
        documents
            .iter()
            .map(|comment| &comment.key)
            .collect::<Vec<_>>()
    );
    let closing_brace = beer.rfind('}').expect("a JSON object ends with a brace");
    let (members, end) = beer.split_at(beer[..closing_brace].trim_end().len());
    let body = format!(
        r#"{members},"ratings":{},"comments":{comments}{end}"#,
        json!(ratings)
    );
    documents.push(Document {
        key: key.to_owned(),
        body,
    });
    documents
}

/// Stars by user, scattered around the beer's quality so that few beers tie at the top.
fn rate(dice: &mut Dice) -> BTreeMap<u32, u32> {
    let quality_tenths = dice.roll(12..=21) + dice.roll(12..=22);
    (0..dice.roll(4..=12))
        .map(|_| {
            (
                dice.roll(1..=USERS),
                ((quality_tenths + dice.roll(0..=24) - 7) / 10).clamp(1, 5),
            )
        })
        .collect()
}

fn opinion(stars: u32, style: &str, dice: &mut Dice) -> String {
    let mood = stars as usize - 1;
    let flavour = *dice.pick(flavours(style));
    let impression = dice.pick(IMPRESSIONS[mood]).replace("{}", flavour);
    format!("{impression} {}", dice.pick(VERDICTS[mood]))
}

fn comment(beer_key: &str, user_id: u32, text: &str, dice: &mut Dice) -> Document {
    let body = json!({
        "type": "comment",
        "user_id": user_id,
        "beer_id": beer_key,
        "text": text,
        "updated": dice.timestamp(2022..=2024),
    });
    Document {
        key: format!("comment:{:016x}", dice.id()),
        body: body.to_string(),
    }
}
