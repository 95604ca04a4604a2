//! Prints the page of the best-rated beer: the beer, its reviews and their authors, which take
//! one round trip. Needs `taproom serve --sample beer`, at `TAPROOM_URL` or the default address.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::Value;
use taproom_client::{Client, Follow, Query};

#[derive(Deserialize)]
struct Comment {
    user_id: u64,
    text: String,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let url = std::env::var("TAPROOM_URL").unwrap_or("http://127.0.0.1:8091".into());
    let beers = Client::new(&url)?.bucket("beer-sample");

    let mut top = beers.query("beer", "top_rated", Query::new().descending().limit(1));
    let best = top.next().await?.ok_or("no beer has a rating")?;
    let key = best.id().ok_or("top_rated should not reduce")?;

    let steps = [
        Follow::path("comments"),
        Follow::path("user_id").prefix("user:"),
    ];
    let page = beers.multiget(&[key], &steps).await?;
    let [comments, authors] = &page.linked[..] else {
        unreachable!("one list for each step")
    };

    let mut names = HashMap::new();
    for author in authors {
        if let Ok(profile) = &author.document {
            names.insert(author.key.as_str(), profile.json::<Value>()?["name"].take());
        }
    }
    for beer in page.rows {
        let beer: Value = beer.document?.json()?;
        println!(
            "{}, rated {:.1}",
            beer["name"].as_str().unwrap_or(key),
            best.key::<f64>()?
        );
    }
    for comment in comments
        .iter()
        .filter_map(|comment| comment.document.as_ref().ok())
    {
        let Comment { user_id, text } = comment.json()?;
        let name = names
            .get(format!("user:{user_id}").as_str())
            .and_then(Value::as_str);
        println!("  {}: {text}", name.unwrap_or("someone"));
    }
    Ok(())
}
