//! Rows that compare lameduck with others.

pub fn least(figures: &[f64]) -> f64 {
    figures.iter().copied().fold(f64::MAX, f64::min)
}

/// Prints the figures, then the ratio of the first, which is lameduck's, to each of `bases`.
pub fn row(title: &str, figures: &[f64], bases: &[f64]) {
    let cell = |figure: &f64| {
        let decimals = usize::from(figure.fract() != 0.0 && *figure < 100.0);
        format!("{figure:.decimals$}")
    };
    let ratio = |&base: &f64| {
        if base > 0.0 { format!("{:.2}x", figures[0] / base) } else { String::new() }
    };
    let cells: Vec<String> = figures.iter().map(cell).chain(bases.iter().map(ratio)).collect();
    println!("| {title} | {} |", cells.join(" | "));
}
