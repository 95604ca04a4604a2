//! Dates, with the answers that V8 gives (Node 20, in UTC).

use crate::script::date;

#[test]
fn text_is_read_as_v8_reads_it() {
    for (text, expected) in [
        ("2010-07-22 20:00:20", Some(1_279_828_820_000)),
        ("2010/07/22 20:00:20", Some(1_279_828_820_000)),
        ("July 22, 2010", Some(1_279_756_800_000)),
        ("22 Jul 2010 8:05 pm", Some(1_279_829_100_000)),
        ("7/22/10", Some(1_279_756_800_000)),
        ("2010-07-22", Some(1_279_756_800_000)),
        ("2010-07", Some(1_277_942_400_000)),
        ("2010-07-22T20:00", Some(1_279_828_800_000)),
        ("2010-07-22T20:00:20.5Z", Some(1_279_828_820_500)),
        ("2010-07-22T20:00:20.123456+02:00", Some(1_279_821_620_123)),
        ("2010-07-22T20:00:20+0200", Some(1_279_821_620_000)),
        ("2010-07-22 20:00:20 -0700", Some(1_279_854_020_000)),
        ("2010-07-22 20:00:20 UTC", Some(1_279_828_820_000)),
        ("Thu, 22 Jul 2010 20:00:20 GMT", Some(1_279_828_820_000)),
        (
            "Thu Jul 22 2010 20:00:20 GMT+0530 (India Standard Time)",
            Some(1_279_809_020_000),
        ),
        ("Thu Jul 22 20:00:20 PDT 2010", Some(1_279_854_020_000)),
        ("2010-07-22T24:00:00", Some(1_279_843_200_000)),
        ("2012-02-30", Some(1_330_560_000_000)),
        ("-000001-01-01T00:00:00Z", Some(-62_198_755_200_000)),
        ("+275760-09-13T00:00:00Z", Some(8_640_000_000_000_000)),
        ("+275760-09-13T00:00:01Z", None),
        ("2010-13-01", None),
        ("22/07/2010", None),
        ("2010-07-22T20", None),
        ("2010-07-22 25:00", None),
        ("22 July 2010 at noon", None),
        ("", None),
        ("soon", None),
        ("2010-07-22 20:00 -2253020:00", None),
    ] {
        let time = date::parse(text);
        assert_eq!((!time.is_nan()).then_some(time as i64), expected, "{text}");
    }
}

#[test]
fn splitting_a_time_undoes_parsing_it() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let parts = [
            random.i32(-271_000..275_000),
            random.i32(1..=12),
            random.i32(1..=28),
            random.i32(0..24),
            random.i32(0..60),
            random.i32(0..60),
        ];
        let [year, month, day, hour, minute, second] = parts;
        let text = format!("{year:+07}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}.999Z");
        assert_eq!(
            date::to_array(date::parse(&text)),
            Some(parts.map(f64::from)),
            "{text}"
        );
    }
}

#[test]
fn each_day_of_eight_centuries_follows_the_one_before() {
    const DAY_MS: f64 = 86_400_000.0;
    let mut time = date::parse("-000400-01-01");
    for year in -400..=400 {
        let is_leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
        let lengths = [
            31,
            28 + i64::from(is_leap),
            31,
            30,
            31,
            30,
            31,
            31,
            30,
            31,
            30,
            31,
        ];
        for (month, days) in (1..).zip(lengths) {
            for day in 1..=days {
                assert_eq!(date::Moment::at(time).unwrap().date(), [year, month, day]);
                time += DAY_MS;
            }
        }
    }
}
