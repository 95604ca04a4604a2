//! What the sample promises to those who build on it.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use crate::{FEATURED_BEER, add_reviews, documents};

fn sample() -> HashMap<String, Value> {
    documents()
        .map(|document| (document.key, serde_json::from_str(&document.body).unwrap()))
        .collect()
}

fn of_type<'a>(sample: &'a HashMap<String, Value>, name: &str) -> Vec<(&'a String, &'a Value)> {
    sample
        .iter()
        .filter(|(_, body)| body["type"] == name)
        .collect()
}

#[test]
fn every_run_generates_the_same_documents() {
    assert!(documents().eq(documents()));
}

#[test]
fn each_type_has_a_fixed_count_and_no_key_is_repeated() {
    let sample = sample();
    let counts = ["brewery", "beer", "comment", "user"].map(|name| of_type(&sample, name).len());
    assert_eq!(counts, [1_400, 5_922, 11_202, 1_000]);
    assert_eq!(
        documents().count(),
        counts.iter().sum::<usize>(),
        "a key is repeated"
    );
}

#[test]
fn keys_need_no_escaping_though_names_and_places_are_accented() {
    let sample = sample();
    let is_plain = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-' | b':');
    assert!(
        sample
            .keys()
            .all(|key| key.len() <= 250 && key.bytes().all(is_plain))
    );
    for member in ["name", "city", "state"] {
        let breweries = of_type(&sample, "brewery");
        assert!(
            breweries
                .iter()
                .any(|(_, body)| !body[member].as_str().unwrap().is_ascii())
        );
    }
}

#[test]
fn every_reference_resolves() {
    let sample = sample();
    let mut listed = HashSet::new();
    for (key, beer) in of_type(&sample, "beer") {
        let brewery = beer["brewery_id"].as_str().unwrap();
        assert_eq!(sample[brewery]["type"], "brewery");
        assert!(key.starts_with(&format!("{brewery}-")));
        let ratings = beer["ratings"].as_object().unwrap();
        assert!(!ratings.is_empty());
        for (user_id, stars) in ratings {
            assert_eq!(
                sample[&format!("user:{user_id}")]["user_id"].to_string(),
                *user_id
            );
            assert!((1..=5).contains(&stars.as_u64().unwrap()));
        }
        for comment_key in beer["comments"].as_array().unwrap() {
            let comment = &sample[comment_key.as_str().unwrap()];
            assert_eq!(comment["beer_id"], **key);
            assert!(ratings.contains_key(&comment["user_id"].to_string()));
            listed.insert(comment_key.as_str());
        }
    }
    assert_eq!(listed.len(), of_type(&sample, "comment").len());
}

#[test]
fn user_525_reviewed_the_featured_beer_and_several_others() {
    let sample = sample();
    let mut reviews = of_type(&sample, "comment");
    reviews.retain(|(_, comment)| comment["user_id"] == 525);
    assert!(reviews.len() >= 5);
    assert!(
        reviews
            .iter()
            .any(|(_, comment)| comment["beer_id"] == FEATURED_BEER)
    );
    assert_eq!(
        sample[FEATURED_BEER]["comments"].as_array().unwrap().len(),
        5
    );
}

#[test]
fn adding_reviews_keeps_every_byte_of_the_beer() {
    let members = "\n{ \"abv\": 0.0, \"upc\":12345678901234567890123, \"name\":\"\\u00e9}\",\"type\" : \"beer\"";
    let end = "\r\n}\r\n";
    let beer = add_reviews("a", [members, end].concat().as_bytes())
        .unwrap()
        .pop()
        .unwrap();
    assert_eq!(beer.key, "a");
    let added = beer
        .body
        .strip_prefix(members)
        .unwrap()
        .strip_suffix(end)
        .unwrap();
    let added: Value = serde_json::from_str(&format!("{{{}}}", &added[1..])).unwrap();
    assert!(
        added
            .as_object()
            .unwrap()
            .keys()
            .eq(["ratings", "comments"])
    );
}

#[test]
fn only_beers_without_reviews_are_given_some() {
    let others: [&[u8]; 7] = [
        br#"{"type":"brewery"}"#,
        br#"{"type":"beer","ratings":{}}"#,
        br#"{"type":"beer","comments":null}"#,
        br#"{"type":"beer""#,
        br#"["beer"]"#,
        b"{}",
        b"\xff",
    ];
    for body in others {
        assert_eq!(add_reviews("a", body), None);
    }
}
