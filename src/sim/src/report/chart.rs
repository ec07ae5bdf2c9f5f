//! The frame that the report's SVG charts share: axes, grid and legend.

use killbot_engine::model::duration;
use maud::{Markup, html};

const WIDTH: f64 = 920.0;
const LEFT: f64 = 64.0;
const RIGHT: f64 = 24.0;
const TOP: f64 = 12.0;
const BOTTOM: f64 = 44.0;
const MAX_TIME_TICKS: f64 = 8.0;

/// A labelled place on an axis, from 0 to 1.
pub type Tick = (f64, String);

pub struct Chart {
    /// Of the plot alone.
    pub height: f64,
    pub x_title: &'static str,
    pub x_ticks: Vec<Tick>,
    pub y_ticks: Vec<Tick>,
}

impl Chart {
    pub fn x(&self, share: f64) -> f64 {
        tenths(LEFT + share.clamp(0.0, 1.0) * (WIDTH - LEFT - RIGHT))
    }

    pub fn y(&self, share: f64) -> f64 {
        tenths(TOP + (1.0 - share.clamp(0.0, 1.0)) * self.height)
    }

    /// For the `points` of a polyline or polygon.
    pub fn points(&self, shares: impl Iterator<Item = (f64, f64)>) -> String {
        shares.map(|(x, y)| format!("{},{} ", self.x(x), self.y(y))).collect()
    }

    /// `legend` pairs a CSS class with its meaning.
    pub fn draw(&self, description: &str, legend: &[(&str, String)], plot: Markup) -> Markup {
        html! {
            div.scroll { svg viewBox=(format!("0 0 {WIDTH} {}", TOP + self.height + BOTTOM)) role="img" aria-label=(description) {
                @for (share, label) in &self.x_ticks {
                    line.grid x1=(self.x(*share)) x2=(self.x(*share)) y1=(self.y(0.0) + 4.0) y2=(self.y(1.0)) {}
                    text x=(self.x(*share)) y=(self.y(0.0) + 18.0) text-anchor="middle" { (label) }
                }
                @for (share, label) in &self.y_ticks {
                    line.grid x1=(self.x(0.0) - 4.0) x2=(self.x(1.0)) y1=(self.y(*share)) y2=(self.y(*share)) {}
                    text x=(LEFT - 8.0) y=(self.y(*share) + 4.0) text-anchor="end" { (label) }
                }
                text x=(self.x(0.5)) y=(self.y(0.0) + 38.0) text-anchor="middle" { (self.x_title) }
                (plot)
            } }
            ul.legend { @for (class, meaning) in legend { li class=(class) { (meaning) } } }
            p.caption { (description) }
        }
    }
}

pub fn tenths(value: f64) -> f64 {
    (value * 10.0).round() / 10.0
}

pub fn percent_ticks() -> Vec<Tick> {
    (0..=4).map(|quarter| (f64::from(quarter) / 4.0, format!("{}%", 25 * quarter))).collect()
}

/// Round times from `from` to `to` seconds, which may be negative.
pub fn time_ticks(from: f64, to: f64) -> Vec<Tick> {
    let short =
        [1.0, 5.0, 15.0, 30.0, 60.0, 300.0, 900.0, 1800.0, 3600.0, 10_800.0, 21_600.0, 43_200.0];
    let days = (0..9)
        .flat_map(|power| [1.0, 2.0, 5.0].map(|factor| factor * 10f64.powi(power) * 86_400.0));
    let step = short
        .into_iter()
        .chain(days)
        .find(|step| (to - from) / step <= MAX_TIME_TICKS)
        .unwrap_or(to - from);
    let times =
        ((from / step).ceil() as i64..=(to / step).floor() as i64).map(|count| count as f64 * step);
    let label = |time: f64| {
        format!("{}{}", if time < 0.0 { "−" } else { "" }, duration::format(time.abs()))
    };
    times.map(|time| ((time - from) / (to - from), label(time))).collect()
}
