use super::*;
use crate::seeded;
use proptest::prelude::*;

#[test]
fn durations_are_read_as_typed() {
    for (typed, millis) in [
        ("30", 30_000),
        ("0", 0),
        ("0.5", 500),
        (".5", 500),
        ("1.5s", 1500),
        ("0.2500000000001", 250),
        ("500MS", 500),
        ("1m30s", 90_000),
        ("1m 30s", 90_000),
        ("1M", 60_000),
        ("5 seconds", 5000),
        ("\u{feff} 2s\r\n", 2000),
        ("365d", 365 * 86_400_000),
    ] {
        let expected = Ok(Duration::from_millis(millis));
        assert_eq!(duration(typed.as_bytes()), expected, "{typed:?}");
    }
}

#[test]
fn doubtful_durations_are_refused() {
    let nearly_overflows = "18446744073709551615s 1000ms";
    for typed in ["", "-1", "1 5s", "1m30", "1,5", "soon", "366d", "1e3", ".", nearly_overflows] {
        assert!(duration(typed.as_bytes()).is_err(), "{typed:?}");
    }
}

#[test]
fn signals_are_read_by_name_and_number() {
    for (typed, number) in [
        ("TERM", 15),
        (" sigterm\r", 15),
        ("15", 15),
        ("pwr", 30),
        ("RTMIN", 34),
        ("SIGRTMIN+3", 37),
        ("rtmax-1", 63),
    ] {
        assert_eq!(signal(typed.as_bytes()).map(Signal::number), Ok(number));
    }
    // Signals run from 1 to 64, and the real-time ones from 34.
    for typed in ["", "0", "65", "SIG", "TERMINATE", "RTMIN+31", "RTMAX-31", "RTMIN-1"] {
        assert!(signal(typed.as_bytes()).is_err(), "{typed:?}");
    }
}

#[test]
fn every_signal_reads_back_from_its_name() {
    for expected in Signal::all() {
        let name = expected.to_string().replace("signal ", "");
        assert_eq!(signal(name.as_bytes()), Ok(expected));
    }
}

#[test]
fn checks_name_their_addresses() {
    let at = |texts: &[&str]| {
        Endpoint::Addresses(texts.iter().map(|text| text.parse().unwrap()).collect())
    };
    assert_eq!(check(b"TCP:80"), Ok(Check::Tcp(at(&["127.0.0.1:80", "[::1]:80"]))));
    assert_eq!(
        check(b"tcp:DB.internal:80"),
        Ok(Check::Tcp(Endpoint::Name("db.internal".into(), 80)))
    );
    assert_eq!(check(b"unix:///run/a"), Ok(Check::Unix("/run/a".into())));
    assert!(check(b"tcp:10.0.0.300:80").is_err());
    assert_eq!(check(b"tcp:[::1]:80"), Ok(Check::Tcp(at(&["[::1]:80"]))));
    assert_eq!(
        check(b"HTTP://127.0.0.2?Deep=1#top"),
        Ok(Check::Http {
            endpoint: at(&["127.0.0.2:80"]),
            host: "127.0.0.2".into(),
            path: "/?Deep=1".into(),
        })
    );
    let words = vec!["Test".into(), "a b".into()];
    assert_eq!(check(b"exec:Test 'a b'"), Ok(Check::Exec(words)));
    for typed in ["80", "tcp:d b:80", "tcp:0", "http://[::1]:80/a\r\nb: c", "exec:", "exec:'"] {
        assert!(check(typed.as_bytes()).is_err(), "{typed:?}");
    }
}

#[test]
fn a_line_continuation_adds_no_word() {
    let expected = ["a", "b", "", "cd", "e\\\nf"].map(OsString::from).to_vec();
    assert_eq!(argv(b"a \\\n  b '' c\\\nd 'e\\\nf'"), Ok(expected));
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn a_duration_survives_case_and_space(millis in 0..100_000_000u64, pad in "[ \t\r\n]{0,3}") {
        let expected = Duration::from_millis(millis);
        let spelled = humantime::format_duration(expected).to_string().to_uppercase();
        let decimal = format!("{}.{:03}", millis / 1000, millis % 1000);
        for typed in [spelled, decimal] {
            prop_assert_eq!(duration(format!("{pad}{typed}{pad}").as_bytes()), Ok(expected));
        }
    }

    #[test]
    fn an_accepted_duration_is_bounded(typed in "([0-9.]{0,21}(ns|ms|s|m|h|d|y| )){0,4}") {
        prop_assert!(duration(typed.as_bytes()).unwrap_or_default() <= MAX_DURATION);
    }

    #[test]
    fn an_accepted_url_cannot_add_a_header(path in any::<String>()) {
        if let Ok(Check::Http { path, .. }) = check(format!("http://localhost/{path}").as_bytes()) {
            prop_assert!(path.starts_with('/') && !path.contains(['\r', '\n', ' ']));
        }
    }
}
