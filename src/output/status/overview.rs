//! The status as one row for each service.

use super::notes::note;
use super::whole_seconds;
use crate::control::status::{ServiceStatus, Status};
use crate::types::printable;

const HEADINGS: [&str; 7] = ["NAME", "PHASE", "STATE", "PID", "UPTIME", "CRASHES", "NOTE"];
const PHASE: usize = 1;

pub fn table(status: &Status) -> String {
    let mut rows = vec![HEADINGS.map(String::from).to_vec()];
    rows.extend(status.services.iter().map(row));
    if !status.has_phases {
        for row in &mut rows {
            row.remove(PHASE);
        }
    }

    // The last column is not padded, so its width stays 0.
    let mut widths = vec![0; rows[0].len()];
    let last_column = widths.len() - 1;
    for row in &rows {
        for (width, cell) in widths.iter_mut().zip(&row[..last_column]) {
            *width = cell.chars().count().max(*width);
        }
    }

    let mut text = String::new();
    for row in &rows {
        let cells = row.iter().zip(&widths).map(|(cell, &width)| format!("{cell:width$}  "));
        text += String::from_iter(cells).trim_end();
        text.push('\n');
    }
    text
}

fn row(service: &ServiceStatus) -> Vec<String> {
    let or_dash = |cell: Option<String>| cell.unwrap_or("-".into());
    vec![
        printable(&service.name),
        or_dash(service.phase.map(|phase| phase.to_string())),
        service.state.word().into(),
        or_dash(service.pid.map(|pid| pid.to_string())),
        or_dash(service.uptime.map(|uptime| whole_seconds(uptime).to_string())),
        service.crashes.to_string(),
        printable(&note(service)),
    ]
}
