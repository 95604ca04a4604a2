//! Invented names, put together from everyday words in the language of the place.

use crate::dice::Dice;

/// The words of one language. In a pattern, `{}` stands for the name proper.
pub(crate) struct Language {
    brewery_patterns: &'static [&'static str],
    /// Any of these can be followed by any of `second_words`.
    first_words: &'static [&'static str],
    second_words: &'static [&'static str],
    /// Patterns in which `{}` is the house number.
    streets: &'static [&'static str],
}

#[rustfmt::skip]
const ENGLISH: Language = Language {
    brewery_patterns: &[
        "{} Brewing", "{} Brewing", "{} Brewing Company", "{} Brewery", "{} Brewery", "{} Ales",
        "{} Beer Works", "{} Brewhouse", "{} Brewpub", "{} Tap & Kettle",
    ],
    first_words: &[
        "Amber ", "Ashen ", "Bent ", "Blue ", "Brass ", "Broken ", "Cedar ", "Cinder ", "Copper ",
        "Crooked ", "Distant ", "Drifting ", "Dusty ", "Early ", "Flint ", "Foggy ", "Gilded ",
        "Granite ", "Hidden ", "Hollow ", "Honest ", "Idle ", "Iron ", "Juniper ", "Last ",
        "Lazy ", "Lonesome ", "Lucky ", "Midnight ", "Mossy ", "Northern ", "Old ", "Painted ",
        "Patient ", "Quiet ", "Rambling ", "Restless ", "Rusty ", "Salty ", "Second ", "Silver ",
        "Sleepy ", "Slate ", "Stubborn ", "Sunken ", "Tall ", "Tin ", "Velvet ", "Wandering ",
        "Whistling ", "Wild ", "Winter ",
    ],
    second_words: &[
        "Acre", "Anvil", "Badger", "Barn", "Beacon", "Bison", "Canoe", "Canyon", "Compass",
        "Coyote", "Creek", "Crow", "Elk", "Ember", "Ferry", "Finch", "Fox", "Gable", "Harbor",
        "Hare", "Heron", "Kestrel", "Kiln", "Ladder", "Lantern", "Magpie", "Marmot", "Meadow",
        "Mill", "Moth", "Mule", "Oar", "Orchard", "Otter", "Owl", "Pike", "Plough", "Quarry",
        "Ridge", "Saddle", "Signal", "Spruce", "Steeple", "Thistle", "Tide", "Trestle", "Wagon",
        "Wren",
    ],
    streets: &[
        "{} Mill Street", "{} Canal Road", "{} Foundry Lane", "{} Market Street", "{} Depot Avenue",
        "{} Cooperage Way", "{} Water Street", "{} Granary Row",
    ],
};

#[rustfmt::skip]
const GERMAN: Language = Language {
    brewery_patterns: &["Brauerei {}", "Brauhaus {}", "Privatbrauerei {}", "Bräustüberl {}"],
    first_words: &[
        "Adler", "Bären", "Birken", "Dachs", "Eichen", "Eulen", "Falken", "Föhren", "Fuchs",
        "Glocken", "Hirsch", "Linden", "Mühlen", "Nebel", "Raben", "Schwalben", "Sonnen", "Tannen",
    ],
    second_words: &[
        "bach", "brück", "eck", "fels", "furt", "gold", "grund", "hof", "höhe", "keller", "quell",
        "tor", "turm", "wald",
    ],
    streets: &["Mälzerstraße {}", "Am Mühlbach {}", "Marktplatz {}", "Hopfengasse {}"],
};

#[rustfmt::skip]
const FRENCH: Language = Language {
    brewery_patterns: &["Brasserie {}", "Microbrasserie {}", "Brasserie Artisanale {}"],
    first_words: &[
        "L'Écureuil ", "L'Étang ", "Le Blaireau ", "Le Chêne ", "Le Clocher ", "Le Corbeau ",
        "Le Hérisson ", "Le Héron ", "Le Lièvre ", "Le Moulin ", "Le Pèlerin ", "Le Renard ",
    ],
    second_words: &[
        "Ambré", "Bavard", "Bleu", "Caché", "d'Été", "d'Hiver", "Doré", "Égaré", "Givré",
        "Penché", "Rêveur", "Têtu",
    ],
    streets: &["{} rue du Moulin", "{} quai des Tonneliers", "{} allée des Houblons"],
};

#[rustfmt::skip]
const DUTCH: Language = Language {
    brewery_patterns: &["Brouwerij {}", "Stadsbrouwerij {}", "Huisbrouwerij {}"],
    first_words: &[
        "De Blauwe ", "De Dorstige ", "De Gouden ", "De Koperen ", "De Kromme ", "De Late ",
        "De Oude ", "De Scheve ", "De Stille ", "De Vrolijke ", "De Wakkere ", "De Zilveren ",
    ],
    second_words: &[
        "Das", "Egel", "Ekster", "Haas", "Ketel", "Klok", "Lantaarn", "Reiger", "Sluis", "Toren",
        "Uil", "Zwaluw",
    ],
    streets: &["Molenstraat {}", "Kuiperskaai {}", "Oude Markt {}"],
};

#[rustfmt::skip]
const CZECH: Language = Language {
    brewery_patterns: &["Pivovar {}", "Minipivovar {}"],
    first_words: &[
        "Bílý ", "Černý ", "Divoký ", "Líný ", "Modrý ", "Starý ", "Tichý ", "Veselý ", "Zlatý ",
        "Žíznivý ",
    ],
    second_words: &["Bobr", "Čáp", "Havran", "Jelen", "Ježek", "Kapr", "Mlýn", "Rys", "Zvon"],
    streets: &["Pivovarská {}", "Mlýnská {}", "Nádražní {}"],
};

#[rustfmt::skip]
const SWEDISH: Language = Language {
    brewery_patterns: &["{} Bryggeri", "{} Brygghus"],
    first_words: &["Älg", "Björk", "Ek", "Gran", "Korp", "Räv", "Snö", "Örn"],
    second_words: &["backen", "bäcken", "dalen", "holmen", "sjön", "udden", "ängen"],
    streets: &["Kvarngatan {}", "Hamnvägen {}"],
};

#[rustfmt::skip]
const SPANISH: Language = Language {
    brewery_patterns: &["Cervecería {}", "Cervezas {}"],
    first_words: &[
        "El Búho ", "El Cóndor ", "El Faro ", "El Halcón ", "El Molino ", "El Río ", "El Tejón ",
        "El Volcán ", "El Zorro ",
    ],
    second_words: &[
        "Azul", "Callado", "del Sur", "Dorado", "Errante", "Madrugador", "Sediento", "Soñador",
    ],
    streets: &["Calle del Molino {}", "Avenida de la Estación {}"],
};

impl Language {
    pub(crate) fn of(code: &str) -> &'static Self {
        match code {
            "en" => &ENGLISH,
            "de" => &GERMAN,
            "fr" => &FRENCH,
            "nl" => &DUTCH,
            "cs" => &CZECH,
            "sv" => &SWEDISH,
            "es" => &SPANISH,
            _ => panic!("no words in language {code}"),
        }
    }

    /// A name such as "Copper Heron" or "Föhrenquell".
    pub(crate) fn name(&self, dice: &mut Dice) -> String {
        [*dice.pick(self.first_words), *dice.pick(self.second_words)].concat()
    }

    pub(crate) fn brewery_called(&self, name: &str, dice: &mut Dice) -> String {
        dice.pick(self.brewery_patterns).replace("{}", name)
    }

    pub(crate) fn street_address(&self, dice: &mut Dice) -> String {
        dice.pick(self.streets)
            .replace("{}", &dice.roll(1..=240).to_string())
    }
}

/// A user's handle, such as `quiet_otter_17`.
pub(crate) fn handle(dice: &mut Dice) -> String {
    format!("{}_{}", slug(&ENGLISH.name(dice)), dice.roll(2..=99))
}

/// `name` as part of a key: lower-case ASCII words joined by underscores.
pub(crate) fn slug(name: &str) -> String {
    let ascii: String = name.to_lowercase().chars().map(without_accent).collect();
    let words = ascii.split(|letter: char| !letter.is_ascii_alphanumeric());
    words
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join("_")
}

fn without_accent(letter: char) -> char {
    match letter {
        'á' | 'ä' => 'a',
        'č' => 'c',
        'é' | 'è' | 'ê' => 'e',
        'í' => 'i',
        'ñ' => 'n',
        'ó' | 'ö' => 'o',
        'ú' | 'ü' => 'u',
        'ý' => 'y',
        'ž' => 'z',
        other => other,
    }
}
