//! Figures, their goals, and the Markdown that shows them.

use std::fmt;
use std::process::ExitCode;
use std::time::Instant;

use crate::rig::{self, Scale};

#[derive(Clone, Copy)]
pub enum Unit {
    Seconds,
    Bytes,
    /// A share of one core.
    Cores,
    PerSecond,
    Count,
    Times,
    Share,
}

#[derive(Clone, Copy)]
struct Figure(f64, Unit);

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (scale, suffix) = match self.1 {
            Unit::Seconds if self.0 < 1e-3 => (1e6, " µs"),
            Unit::Seconds if self.0 < 1.0 => (1e3, " ms"),
            Unit::Seconds => (1.0, " s"),
            Unit::Bytes if self.0 < 1_048_576.0 => (1.0 / 1024.0, " KiB"),
            Unit::Bytes => (1.0 / 1_048_576.0, " MiB"),
            Unit::Cores => (100.0, "% of a core"),
            Unit::Share => (100.0, "%"),
            Unit::PerSecond => (1.0, "/s"),
            Unit::Count => return write!(f, "{:.0}", self.0),
            Unit::Times => (1.0, "×"),
        };
        let value = self.0 * scale;
        let decimals = (2.0 - value.abs().log10().floor()).clamp(0.0, 3.0) as usize;
        write!(f, "{value:.decimals$}{suffix}")
    }
}

/// One line of a table. A goal is about the ratio where the row has one, else about its figure.
pub struct Row {
    work: String,
    ours: Figure,
    other: String,
    ratio: Option<(f64, &'static str)>,
    goal: Option<(String, bool)>,
}

impl Row {
    pub fn new(work: impl Into<String>, value: f64, unit: Unit) -> Self {
        assert!(value.is_finite(), "nothing was measured");
        Self { work: work.into(), ours: Figure(value, unit), other: String::new(), ratio: None, goal: None }
    }

    /// Shows another's figure, with no ratio.
    pub fn beside(self, name: &str, value: f64) -> Self {
        Self { other: format!("{name}: {}", Figure(value, self.ours.1)), ..self }
    }

    /// The ratio is ours over theirs.
    pub fn against(self, name: &str, value: f64) -> Self {
        Self { ratio: Some((self.ours.0 / value, "")), ..self.beside(name, value) }
    }

    /// The ratio is their time over ours.
    pub fn faster_than(self, name: &str, value: f64) -> Self {
        Self { ratio: Some((value / self.ours.0, " faster")), ..self.beside(name, value) }
    }

    pub fn at_least(self, bound: f64) -> Self {
        let Figure(value, unit) = self.judged();
        Self { goal: Some((format!("≥ {}", Figure(bound, unit)), value >= bound)), ..self }
    }

    pub fn at_most(self, bound: f64) -> Self {
        let Figure(value, unit) = self.judged();
        Self { goal: Some((format!("≤ {}", Figure(bound, unit)), value <= bound)), ..self }
    }

    /// The ratio must be 1, give or take this share.
    pub fn within(self, share: f64) -> Self {
        let goal = if share == 0.0 { "the same".into() } else { format!("within {}%", share * 100.0) };
        Self { goal: Some((goal, (self.judged().0 - 1.0).abs() <= share)), ..self }
    }

    /// Keeps the figure, and the goal only if it applies to this variant of the work.
    pub fn judged_if(self, applies: bool) -> Self {
        Self { goal: self.goal.filter(|_| applies), ..self }
    }

    fn judged(&self) -> Figure {
        self.ratio.map_or(self.ours, |(ratio, _)| Figure(ratio, Unit::Times))
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ratio = self.ratio.map(|(_, word)| format!("{}{word}", self.judged())).unwrap_or_default();
        let (goal, result) = match &self.goal {
            Some((goal, true)) => (goal.as_str(), "pass"),
            Some((goal, false)) => (goal.as_str(), "**miss**"),
            None => ("", ""),
        };
        write!(f, "| {} | {} | {} | {ratio} | {goal} | {result} |", self.work, self.ours, self.other)
    }
}

/// Prints each scenario's table as soon as it ends.
pub struct Report {
    scale: Scale,
    began: Instant,
    goals: Vec<bool>,
    broken: usize,
}

impl Report {
    pub fn begin(scale: Scale) -> Self {
        println!("{}", rig::describe());
        if scale == Scale::Quick {
            println!("\nQuick mode: small and short, so its results say nothing about the goals.");
        }
        Self { scale, began: Instant::now(), goals: Vec::new(), broken: 0 }
    }

    pub fn add(&mut self, name: &str, run: impl FnOnce() -> Option<Vec<Row>>) {
        println!("\n### {name}\n");
        let Some(rows) = run() else {
            self.broken += 1;
            return println!("**This scenario broke off.**");
        };
        println!("| work | poolscope | beside | ratio | goal | result |");
        println!("| --- | --- | --- | --- | --- | --- |");
        for row in rows {
            println!("{row}");
            self.goals.extend(row.goal.map(|(_, met)| met));
        }
    }

    pub fn end(self) -> ExitCode {
        let (met, all) = (self.goals.iter().filter(|met| **met).count(), self.goals.len());
        let minutes = self.began.elapsed().as_secs_f64() / 60.0;
        println!("\nGoals met: {met} of {all}. Scenarios broken: {}. Minutes: {minutes:.1}.", self.broken);
        ExitCode::from(u8::from(self.broken > 0 || (self.scale == Scale::Full && met < all)))
    }
}
