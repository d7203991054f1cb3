//! Measured lines beside their target, as Markdown.

use std::fmt;

#[derive(Clone, Copy)]
pub enum Target {
    /// The geometric mean is at least `mean` times as fast as the baseline, and each line at least `each`.
    Faster { mean: f64, each: Option<f64> },
    /// Each line takes at most this many times the baseline's time or memory.
    AtMost(f64),
    /// There is none; the ratio is ours to the baseline's.
    Report,
}

#[derive(Clone, Copy)]
pub enum Unit {
    Seconds,
    Bytes,
}

pub struct Line {
    pub what: String,
    pub rows: String,
    pub unit: Unit,
    pub ours: f64,
    pub theirs: f64,
}

pub struct Table {
    ours: String,
    against: String,
    target: Target,
    pub lines: Vec<Line>,
}

impl Table {
    pub fn new(ours: &str, against: &str, target: Target) -> Self {
        Self { ours: ours.into(), against: against.into(), target, lines: Vec::new() }
    }

    /// The cells of this table's line in the summary.
    pub fn summary(&self) -> String {
        let (ratios, target) = (self.ratios(), self.target);
        format!("{} against {} | {ratios} | {target} | {}", self.ours, self.against, self.verdict())
    }

    fn ratio(&self, line: &Line) -> f64 {
        if let Target::Faster { .. } = self.target {
            line.theirs / line.ours
        } else {
            line.ours / line.theirs
        }
    }

    #[allow(clippy::cast_precision_loss, reason = "there are few lines")]
    fn mean(&self) -> f64 {
        (self.lines.iter().map(|line| self.ratio(line).ln()).sum::<f64>() / self.lines.len() as f64).exp()
    }

    fn ratios(&self) -> String {
        let ratios = self.lines.iter().map(|line| self.ratio(line));
        let (low, high) = (ratios.clone().fold(f64::INFINITY, f64::min), ratios.fold(0.0, f64::max));
        format!("{:.2}x ({low:.2} to {high:.2})", self.mean())
    }

    /// Whether a line meets the target, if single lines have one.
    fn is_met(&self, line: &Line) -> Option<bool> {
        match self.target {
            Target::Faster { each, .. } => each.map(|each| self.ratio(line) >= each),
            Target::AtMost(most) => Some(self.ratio(line) <= most),
            Target::Report => None,
        }
    }

    fn verdict(&self) -> String {
        let missed = self.lines.iter().filter(|line| self.is_met(line) == Some(false)).count();
        match self.target {
            Target::Report => String::new(),
            Target::Faster { mean, .. } if self.mean() < mean => "MISS".into(),
            _ if missed > 0 => format!("MISS in {missed} of {}", self.lines.len()),
            _ => "met".into(),
        }
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ratio = if let Target::Faster { .. } = self.target { "Times as fast" } else { "Times as much" };
        writeln!(f, "| What | Rows | {} | {} | {ratio} | Result |", self.ours, self.against)?;
        writeln!(f, "|---|---|--:|--:|--:|---|")?;
        for line in &self.lines {
            let (ours, theirs) = (line.unit.show(line.ours), line.unit.show(line.theirs));
            let verdict = self.is_met(line).map_or("", |is_met| if is_met { "met" } else { "MISS" });
            writeln!(
                f,
                "| {} | {} | {ours} | {theirs} | {:.2} | {verdict} |",
                line.what,
                line.rows,
                self.ratio(line)
            )?;
        }
        writeln!(
            f,
            "| **Geometric mean** | Target: {} | | | {:.2} | {} |",
            self.target,
            self.mean(),
            self.verdict()
        )
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Faster { mean, each: None } => write!(f, "{mean}x as fast"),
            Self::Faster { mean, each: Some(each) } => write!(f, "{mean}x as fast, none below {each}x"),
            Self::AtMost(most) => write!(f, "each at most {most}x"),
            Self::Report => write!(f, "none"),
        }
    }
}

impl Unit {
    fn show(self, value: f64) -> String {
        match self {
            Self::Bytes => format!("{:.1} MB", value / 1e6),
            Self::Seconds if value < 1e-5 => format!("{:.0} ns", value * 1e9),
            Self::Seconds if value < 1e-2 => format!("{:.1} µs", value * 1e6),
            Self::Seconds => format!("{:.1} ms", value * 1e3),
        }
    }
}
