//! The days that a schedule runs on, beside Debian's cron.

use crate::support::services::{script, start};
use crate::support::{Place, Scratch, is_root};
use jiff::Timestamp;
use lameduck::config::schedule::Schedule;

/// The last three fields, and the days among the first ten of March 2027, which begins on a Monday.
const CASES: &[(&str, &[u32])] = &[
    ("*/2 * 2", &[9]),
    ("1-7 * */7", &[7]),
    ("*/3 * */2", &[4, 7]),
    ("*/2,2 * mon-wed", &[1, 2, 3, 9]),
    ("*/4 * *", &[1, 5, 9]),
    ("* * */3", &[3, 6, 7, 10]),
    ("* * 7", &[7]),
    ("1,10 * 5", &[1, 5, 10]),
    ("1-31/4 * 2", &[1, 2, 5, 9]),
    ("2,*/5 * 0", &[1, 2, 6, 7]),
    ("*/2 feb 2", &[]),
];

fn runs_on(expression: &str, day: u32) -> bool {
    let Ok(Schedule::Cron(schedule)) = Schedule::parse(expression.as_bytes(), Some("UTC")) else {
        panic!("{expression} is refused");
    };
    let midnight: Timestamp = format!("2027-03-{day:02}T00:00Z").parse().unwrap();
    let next = schedule.next_after(midnight).unwrap().timestamp();
    next.duration_since(midnight).as_hours() < 24
}

#[test]
fn both_day_fields_must_match_if_either_begins_with_a_star() {
    for (fields, days) in CASES {
        for times in ["0 12", "30 0 12"] {
            let expression = format!("{times} {fields}");
            let found = Vec::from_iter((1..=10).filter(|&day| runs_on(&expression, day)));
            assert_eq!(found, *days, "{expression}");
        }
    }
}

/// Today is some weekday, so either field alone would give a wrong day for most of the seven.
#[test]
fn the_binary_plans_such_a_day() {
    for weekday in 0..7 {
        let keys = format!("schedule = '0 0 */2 * {weekday}'\ntimezone = 'UTC'");
        let mut run = start(Place::Wrapper, &[script("job", "true", &keys)], "--explain");
        let line = run.exits(0).expect("T00:00:00+00:00");
        let date_end = line.find("T00:00:00").unwrap();
        let date: jiff::civil::Date = line[date_end - 10..date_end].parse().unwrap();
        assert_eq!(date.day() % 2, 1, "{line}");
        assert_eq!(date.weekday().to_sunday_zero_offset(), weekday, "{line}");
    }
}

#[test]
#[ignore = "needs Debian's cron and libfaketime"]
fn cron_runs_them_on_the_same_days() {
    if !is_root() {
        return;
    }
    for day in 1..=10 {
        let scratch = Scratch::new();
        let folder = scratch.path("").display().to_string();
        let mut crontab = String::from("MAILTO=\"\"\n");
        for (index, (fields, _)) in CASES.iter().enumerate() {
            crontab += &format!("* * {fields} root touch {folder}/ran-{index}\n");
        }
        // By its second minute, cron has begun every job of the first.
        crontab += &format!("* * * * * root mkdir {folder}/first || kill $(cat /run/crond.pid)\n");
        scratch.write("crontab", crontab);
        let mounts = "chmod 644 crontab && mount --bind crontab /etc/crontab && for folder in \
            /run /etc/cron.d /var/spool/cron; do mount -t tmpfs none $folder; done";
        let clock = format!(
            r#"TZ=UTC LD_PRELOAD=/usr/\$LIB/faketime/libfaketime.so.1 FAKETIME="@2027-03-{day:02} 00:00:58 x120""#
        );
        let line = format!(
            "unshare --pid --fork --kill-child --mount-proc \
            sh -c '{mounts} && exec lameduck --wait-all env {clock} /usr/sbin/cron -f'"
        );
        scratch.run(Place::Wrapper, &line).finish();
        assert!(scratch.path("first").exists(), "cron ran nothing");
        for (index, (fields, days)) in CASES.iter().enumerate() {
            let has_run = scratch.path(&format!("ran-{index}")).exists();
            assert_eq!(has_run, days.contains(&day), "{fields} on day {day}");
        }
    }
}
