"""Prints a beer's page, with its reviews and their authors, from one request.

Start `taproom serve --sample beer`, then run: python beer_page.py [URL]
"""

import sys

from taproom import Client, Document, Follow

BEER = "copper_heron_brewing-harbor_fog_porter"

with Client(*sys.argv[1:2]) as client:
    beers = client.bucket("beer-sample")
    page = beers.multiget([BEER], follow=[Follow("comments"), Follow("user_id", prefix="user:")])
    beer, (comments, users) = page.rows[0], page.linked
    if not isinstance(beer, Document):
        sys.exit(f"{BEER}: {beer.error}")
    names = {user.key: user.value["name"] for user in users if isinstance(user, Document)}

    print(beer.value["name"])
    for comment in comments:
        if isinstance(comment, Document):
            author = names.get(f"user:{comment.value['user_id']}", "(unknown)")
            print(f"  {author}: {comment.value['text']}")

    print("Top rated")
    for row in beers.view("beer", "top_rated", descending=True, limit=3, include_docs=True):
        print(f"  {row.key:.2f} {row.doc['name']}")
