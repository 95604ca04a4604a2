//! What an application reads from the sample, checked against brute force.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use taproom_sample_data::FEATURED_BEER;

use super::{VIEWS, generated, route, rows, server_with_sample};
use crate::support::{Client, eventually};

fn multiget(client: &Client, request: &Value) -> Value {
    client
        .post("/beer-sample/_multiget", request)
        .expect(200)
        .json()
}

fn documents_in(rows: &Value) -> Vec<Value> {
    rows.as_array()
        .unwrap()
        .iter()
        .map(|row| row["doc"].clone())
        .collect()
}

fn render(beer: &Value, comments: &[Value], users: &[Value]) -> Vec<String> {
    let review = |comment: &Value| {
        let author = users
            .iter()
            .find(|user| user["user_id"] == comment["user_id"])
            .unwrap();
        let stars = &beer["ratings"][comment["user_id"].to_string()];
        format!("{} gave {stars}: {}", author["name"], comment["text"])
    };
    [beer["name"].to_string()]
        .into_iter()
        .chain(comments.iter().map(review))
        .collect()
}

#[test]
fn the_beer_page_is_the_same_in_three_requests_and_in_one() {
    let server = server_with_sample();

    let beer = server.get(&route(FEATURED_BEER)).expect(200).json();
    let comments = documents_in(&multiget(&server, &json!({"keys": beer["comments"]}))["rows"]);
    let authors: Vec<_> = comments
        .iter()
        .map(|comment| format!("user:{}", comment["user_id"]))
        .collect();
    let users = documents_in(&multiget(&server, &json!({"keys": authors}))["rows"]);
    let page = render(&beer, &comments, &users);

    let follow = json!([{"path": "comments"}, {"path": "user_id", "prefix": "user:"}]);
    let reply = multiget(&server, &json!({"keys": [FEATURED_BEER], "follow": follow}));
    let [comments, users] = [0, 1].map(|step| documents_in(&reply["linked"][step]));
    assert_eq!(render(&reply["rows"][0]["doc"], &comments, &users), page);
    assert_eq!(page[0], r#""Harbor Fog Porter""#);
    assert_eq!(page.len(), 6);
}

/// The ten best averages, and among equals the last keys, as a descending scan meets them.
fn top_ten(sample: &BTreeMap<String, Value>) -> Vec<(f64, String)> {
    let average = |(key, body): (&String, &Value)| {
        let ratings = body["ratings"].as_object()?;
        let total: f64 = ratings.values().filter_map(Value::as_f64).sum();
        Some((total / ratings.len() as f64, key.clone()))
    };
    let mut beers: Vec<_> = sample.iter().filter_map(average).collect();
    beers.sort_by(|a, b| b.partial_cmp(a).unwrap());
    beers.truncate(10);
    beers
}

fn top_rated(client: &Client) -> Vec<(f64, String)> {
    let entry = |row: &Value| {
        (
            row["key"].as_f64().unwrap(),
            row["id"].as_str().unwrap().to_owned(),
        )
    };
    rows(client, "top_rated?descending=true&limit=10")
        .iter()
        .map(entry)
        .collect()
}

#[test]
fn top_rated_matches_brute_force_and_shows_a_new_rating_at_once() {
    let (server, mut sample) = (server_with_sample(), generated());
    let before = top_rated(&server);
    assert_eq!(before, top_ten(&sample));

    let best = &before[0].1;
    server
        .patch(&route(best), &json!({"ratings": {"1001": 1}}))
        .expect(200);
    sample.get_mut(best).unwrap()["ratings"]["1001"] = json!(1);
    let after = top_rated(&server);
    assert_eq!(after, top_ten(&sample));
    assert_ne!(after, before);
}

#[test]
fn reviews_by_user_matches_brute_force_and_shows_a_new_comment_at_once() {
    let (server, mut sample) = (server_with_sample(), generated());
    let expected = |sample: &BTreeMap<String, Value>| -> Vec<Value> {
        let by_525 = sample
            .iter()
            .filter(|(_, body)| body["type"] == "comment" && body["user_id"] == 525);
        by_525
            .map(|(key, body)| json!({"id": key, "key": 525, "value": body["beer_id"]}))
            .collect()
    };
    assert!(expected(&sample).len() >= 5);
    assert_eq!(rows(&server, "reviews_by_user?key=525"), expected(&sample));

    let comment =
        json!({"type": "comment", "user_id": 525, "beer_id": FEATURED_BEER, "text": "Again."});
    server.put(&route("comment:new"), &comment).expect(200);
    sample.insert("comment:new".to_owned(), comment);
    assert_eq!(rows(&server, "reviews_by_user?key=525"), expected(&sample));
}

#[test]
fn the_catalogue_views_match_brute_force() {
    let (server, sample) = (server_with_sample(), generated());

    let mut by_country = BTreeMap::<_, u64>::new();
    for body in sample.values().filter(|body| body["type"] == "brewery") {
        *by_country
            .entry(body["country"].as_str().unwrap())
            .or_default() += 1;
    }
    let groups: Vec<_> = by_country
        .iter()
        .map(|(name, count)| json!({"key": [name], "value": count}))
        .collect();
    assert_eq!(rows(&server, "by_location?group_level=1"), groups);

    let range =
        "startkey=%5B%22copper_heron_brewing%22%5D&endkey=%5B%22copper_heron_brewing%22,%7B%7D%5D";
    let found = rows(&server, &format!("brewery_beers?{range}"));
    let beers = sample
        .values()
        .filter(|body| body["brewery_id"] == "copper_heron_brewing");
    assert_eq!(found.len(), 1 + beers.count());
    assert_eq!(found[0]["id"], "copper_heron_brewing");

    let info = server
        .get("/beer-sample/_design/beer/_info")
        .expect(200)
        .json();
    for (name, view) in info["views"].as_object().unwrap() {
        assert_eq!(
            (&view["engine"], &view["failed_docs"]),
            (&json!("compiled"), &json!(0)),
            "{name}"
        );
    }
}

#[test]
fn a_cached_top_ten_is_reused_and_then_expires() {
    let server = server_with_sample();
    let query = |ttl_s: u32| {
        server.get(&format!(
            "{VIEWS}/top_rated?descending=true&limit=10&cache_ttl={ttl_s}"
        ))
    };
    let first = query(3600);
    assert_eq!(first.header("x-cache"), Some("miss"));

    let best = first.json()["rows"][0]["id"].clone();
    server.delete(&route(best.as_str().unwrap())).expect(200);
    let second = query(3600);
    assert_eq!(
        (second.header("x-cache"), &second.body),
        (Some("hit"), &first.body)
    );
    eventually("a result of one second's life expires", || {
        query(1).json()["rows"][0]["id"] != best
    });
}
