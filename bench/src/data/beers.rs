//! The data for views: beers and comments, three views of them, and the right answers.
//!
//! Every fourth document is a beer with eight ratings, and the rest are comments, about 15 by each
//! user. All are about 500 bytes. The answers are worked out here by brute force.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use fastrand::Rng;
use serde_json::{Value, json};

use super::{Documents, prose, serial};
use crate::http::excerpt;

const RATINGS: u32 = 8;
const DOCUMENTS_PER_USER: u32 = 20;
/// How many different users the `key=` queries ask for.
const QUERIED_USERS: u32 = 500;
// Both lists sort the same by bytes as by Unicode collation.
const ORIGINS: [&str; 6] = [
    "American", "Baltic", "Belgian", "English", "German", "Irish",
];
const KINDS: [&str; 10] = [
    "Amber", "Bitter", "Bock", "Lager", "Mild", "Pale", "Porter", "Sour", "Stout", "Wheat",
];

pub const VIEWS: [&str; 3] = ["top_rated", "reviews_by_user", "by_style"];

/// The design document, which Taproom and CouchDB both take as it is.
pub fn design() -> Value {
    json!({"views": {
        "top_rated": {"map": "function (doc) {
            if (doc.type == 'beer' && doc.ratings) {
                var total = 0, count = 0;
                for (var user in doc.ratings) { total += doc.ratings[user]; count++; }
                if (count > 0) emit(total / count, doc.name);
            }
        }"},
        "reviews_by_user": {"map": "function (doc) {
            if (doc.type == 'comment') emit(doc.user_id, doc.beer_id);
        }"},
        "by_style": {"reduce": "_stats", "map": "function (doc) {
            if (doc.type == 'beer') emit([doc.style, doc.name], doc.abv);
        }"},
    }})
}

/// A view query, and the rows it must give.
pub struct Query {
    /// The part of the URL after `_view/`.
    pub path: String,
    pub rows: Vec<Value>,
}

impl Query {
    pub fn check(&self, reply: &[u8]) -> Result<()> {
        let found: Value = serde_json::from_slice(reply)?;
        let expected = json!(self.rows);
        ensure!(
            same(&found["rows"], &expected),
            "{} gave {}, not {}",
            self.path,
            excerpt(reply),
            excerpt(expected.to_string().as_bytes())
        );
        Ok(())
    }
}

/// Equality in which `4` is `4.0`, and the order of members does not count.
fn same(left: &Value, right: &Value) -> bool {
    match (left, right) {
        (Value::Number(left), Value::Number(right)) => left.as_f64() == right.as_f64(),
        (Value::Array(left), Value::Array(right)) => {
            left.len() == right.len() && left.iter().zip(right).all(|(a, b)| same(a, b))
        }
        (Value::Object(left), Value::Object(right)) => {
            left.len() == right.len()
                && left
                    .iter()
                    .all(|(name, a)| right.get(name).is_some_and(|b| same(a, b)))
        }
        _ => left == right,
    }
}

#[derive(Clone, Copy)]
pub struct Beers {
    pub count: u32,
}

struct Beer {
    name: String,
    style: String,
    /// In quarters, which add up exactly in any order.
    abv: f64,
    first_rater: u32,
    stars: [u32; RATINGS as usize],
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Comment {
    user: u32,
    id: String,
    beer_id: String,
}

fn is_beer(number: u32) -> bool {
    number.is_multiple_of(4)
}

fn id(number: u32) -> String {
    let kind = if is_beer(number) { "beer" } else { "comment" };
    format!("{kind}:{}", String::from_utf8_lossy(&serial(number)))
}

impl Beers {
    pub fn users(self) -> u32 {
        self.count.div_ceil(DOCUMENTS_PER_USER)
    }

    pub fn top_ten(self) -> Query {
        let mut ranking: Vec<_> = (0..self.count)
            .filter(|&number| is_beer(number))
            .map(|number| {
                (
                    self.beer(number).stars.iter().sum::<u32>(),
                    id(number),
                    number,
                )
            })
            .collect();
        ranking.sort_unstable();
        let rows = ranking.iter().rev().take(10).map(|(stars, id, number)| {
            let average = f64::from(*stars) / f64::from(RATINGS);
            json!({"id": id, "key": average, "value": self.beer(*number).name})
        });
        Query {
            path: "top_rated?descending=true&limit=10".to_owned(),
            rows: rows.collect(),
        }
    }

    /// `key=` queries for users from all over the index.
    pub fn reviews_by_user(self) -> Vec<Query> {
        let comments = self.comments();
        let step = self.users().div_ceil(QUERIED_USERS) as usize;
        let query = |user| {
            let first = comments.partition_point(|comment| comment.user < user);
            let theirs = comments[first..]
                .iter()
                .take_while(|comment| comment.user == user);
            let rows = theirs.map(Comment::row).collect();
            Query {
                path: format!("reviews_by_user?key={user}"),
                rows,
            }
        };
        (0..self.users()).step_by(step).map(query).collect()
    }

    pub fn reviews_after(self, skip: usize) -> Query {
        let rows = self
            .comments()
            .iter()
            .skip(skip)
            .take(10)
            .map(Comment::row)
            .collect();
        Query {
            path: format!("reviews_by_user?skip={skip}&limit=10"),
            rows,
        }
    }

    pub fn strength_by_style(self) -> Query {
        let mut styles = BTreeMap::<_, Vec<_>>::new();
        for beer in self.beers() {
            styles.entry(beer.style).or_default().push(beer.abv);
        }
        let rows = styles
            .iter()
            .map(|(style, abvs)| json!({"key": [style], "value": stats(abvs)}));
        Query {
            path: "by_style?group_level=1".to_owned(),
            rows: rows.collect(),
        }
    }

    pub fn strength_of_all(self) -> Query {
        let abvs: Vec<_> = self.beers().map(|beer| beer.abv).collect();
        let rows = vec![json!({"key": null, "value": stats(&abvs)})];
        Query {
            path: "by_style?reduce=true".to_owned(),
            rows,
        }
    }

    fn beers(self) -> impl Iterator<Item = Beer> {
        (0..self.count)
            .filter(|&number| is_beer(number))
            .map(move |number| self.beer(number))
    }

    /// In the order of `reviews_by_user`.
    fn comments(self) -> Vec<Comment> {
        let numbers = (0..self.count).filter(|&number| !is_beer(number));
        let mut comments: Vec<_> = numbers.map(|number| self.comment(number)).collect();
        comments.sort_unstable();
        comments
    }

    fn beer(self, number: u32) -> Beer {
        let mut random = Rng::with_seed(number.into());
        let kind = KINDS[random.usize(..KINDS.len())];
        Beer {
            name: format!("Batch {} {kind}", random.u32(..1_000_000)),
            style: format!("{} {kind}", ORIGINS[random.usize(..ORIGINS.len())]),
            abv: f64::from(random.u32(12..48)) / 4.0,
            first_rater: random.u32(..self.users()),
            stars: std::array::from_fn(|_| random.u32(1..=5)),
        }
    }

    fn comment(self, number: u32) -> Comment {
        let mut random = Rng::with_seed(number.into());
        Comment {
            user: random.u32(..self.users()),
            id: id(number),
            beer_id: id(random.u32(..self.count) / 4 * 4),
        }
    }
}

impl Comment {
    fn row(&self) -> Value {
        json!({"id": self.id, "key": self.user, "value": self.beer_id})
    }
}

fn stats(values: &[f64]) -> Value {
    json!({
        "sum": values.iter().sum::<f64>(),
        "count": values.len(),
        "min": values.iter().copied().reduce(f64::min),
        "max": values.iter().copied().reduce(f64::max),
        "sumsqr": values.iter().map(|value| value * value).sum::<f64>(),
    })
}

impl Documents for Beers {
    fn write_key(&self, number: u32, out: &mut Vec<u8>) {
        out.extend_from_slice(id(number).as_bytes());
    }

    fn write_body(&self, number: u32, out: &mut Vec<u8>) {
        let body = if is_beer(number) {
            let Beer {
                name,
                style,
                abv,
                first_rater,
                stars,
            } = self.beer(number);
            let raters = (first_rater..).step_by(37).zip(stars);
            let ratings: Vec<_> = raters
                .map(|(user, stars)| format!("\"{user}\":{stars}"))
                .collect();
            format!(
                r#"{{"type":"beer","name":"{name}","style":"{style}","abv":{abv},"description":"{}","ratings":{{{}}}}}"#,
                prose(number, 325),
                ratings.join(",")
            )
        } else {
            let Comment { user, beer_id, .. } = self.comment(number);
            format!(
                r#"{{"type":"comment","beer_id":"{beer_id}","text":"{}","user_id":{user}}}"#,
                prose(number, 430)
            )
        };
        out.extend_from_slice(body.as_bytes());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn documents_are_json_of_about_500_bytes() {
        for number in 0..100 {
            let mut body = Vec::new();
            Beers { count: 100_000 }.write_body(number, &mut body);
            assert!((480..=520).contains(&body.len()), "{} bytes", body.len());
            serde_json::from_slice::<Value>(&body).unwrap();
        }
    }

    #[test]
    fn a_reply_may_spell_rows_differently_but_not_change_them() {
        let query = Query {
            path: String::new(),
            rows: vec![json!({"key": 4.0, "value": "a"})],
        };
        assert!(
            query
                .check(br#"{"offset":0,"rows":[{"value":"a","key":4}]}"#)
                .is_ok()
        );
        assert!(
            query
                .check(br#"{"rows":[{"key":4.5,"value":"a"}]}"#)
                .is_err()
        );
        assert!(query.check(br#"{"rows":[{"key":4}]}"#).is_err());
        assert!(query.check(br#"{"rows":[]}"#).is_err());
    }
}
