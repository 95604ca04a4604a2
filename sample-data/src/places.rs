//! The real towns that the invented breweries stand in, read from `places.txt`.

use crate::names::Language;

#[derive(Clone, Copy)]
pub(crate) struct Place {
    pub(crate) city: &'static str,
    pub(crate) state: &'static str,
    pub(crate) country: &'static str,
    pub(crate) postcode: &'static str,
    pub(crate) latitude: f64,
    pub(crate) longitude: f64,
    pub(crate) language: &'static Language,
}

/// Every town, repeated in proportion to its share of the breweries.
pub(crate) fn weighted() -> Vec<Place> {
    let number = |text: &str| text.parse::<f64>().expect("places.txt has a number here");
    let mut places = Vec::new();
    let mut country_and_language = None;
    for line in include_str!("places.txt")
        .lines()
        .filter(|line| !line.starts_with('#'))
    {
        let fields: Vec<_> = line.trim_matches(['[', ']']).split('|').collect();
        match (&fields[..], country_and_language) {
            (&[country, code], _) => country_and_language = Some((country, Language::of(code))),
            (&[city, state, postcode, latitude, longitude, weight], Some((country, language))) => {
                let (latitude, longitude) = (number(latitude), number(longitude));
                let place = Place {
                    city,
                    state,
                    country,
                    postcode,
                    latitude,
                    longitude,
                    language,
                };
                places.extend(std::iter::repeat_n(place, number(weight) as usize));
            }
            _ => panic!("places.txt has a malformed line: {line}"),
        }
    }
    places
}
