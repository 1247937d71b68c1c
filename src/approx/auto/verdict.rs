//! Chooses among the estimates that `auto` has for a core.
//!
//! Bounds rule some out. Independent trellises know their own error from their spread, so they
//! judge the rest: an estimate stands unless they show it to be wrong.

use crate::approx::bucket::Sample;
use crate::model::Summary;
use crate::table::weight::{mixture, softmax};

/// An estimate is wrong if the samples are further from it than this many of their standard errors.
const SIGNIFICANT: f64 = 2.0;

/// Face BP is damped, so after fewer sweeps than this it is still near its uniform start.
const WARM_UP: usize = 12;

pub(super) struct Estimate {
    pub summary: Summary,
    /// The beliefs of the core's factors, end to end.
    pub tables: Vec<f64>,
}

pub(super) struct Findings {
    estimates: Vec<Estimate>,
    pub samples: Vec<Sample>,
    bounds: [f64; 2],
}

impl Default for Findings {
    fn default() -> Self {
        Findings {
            estimates: Vec::new(),
            samples: Vec::new(),
            bounds: [f64::NEG_INFINITY, f64::INFINITY],
        }
    }
}

/// The Euclidean distance, leaving out the constant factor at the end.
fn distance(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).take(a.len() - 1).map(|(a, b)| (a - b).powi(2)).sum::<f64>().sqrt()
}

impl Estimate {
    /// Lower for the kinds that are usually better.
    fn rank(&self) -> (bool, bool, usize) {
        let Summary { method, exact, converged, residuals, .. } = &self.summary;
        let is_steady = *converged || residuals.last().is_some_and(|&residual| residual < 1e-3);
        let kind = ["face_bp", "cluster_bp", "lbp"].iter().position(|name| name == method);
        let has_barely_begun = !is_steady && *method == "face_bp" && residuals.len() < WARM_UP;
        (!exact, !is_steady || kind.is_none(), if has_barely_begun { 3 } else { kind.unwrap_or(2) })
    }
}

impl Findings {
    pub fn add(&mut self, found: Option<(Summary, Vec<f64>)>) {
        self.bound(found.as_ref().map(|(summary, _)| summary.log_z_bounds));
        self.estimates.extend(found.map(|(summary, tables)| Estimate { summary, tables }));
    }

    pub fn bound(&mut self, bounds: impl IntoIterator<Item = [f64; 2]>) {
        self.bounds = bounds
            .into_iter()
            .fold(self.bounds, |[lower, upper], other| [lower.max(other[0]), upper.min(other[1])]);
    }

    /// Whether the samples' own paths hold nearly all the weight that there can be.
    pub fn is_settled(&self) -> bool {
        !self.samples.is_empty() && self.bounds[1] - self.bounds[0] < 1e-7
    }

    /// The samples mixed by their Z, and the standard error of that.
    fn pooled(&self) -> Option<(Estimate, f64)> {
        let count = self.samples.len() as f64;
        let mut shares: Vec<f64> = self.samples.iter().map(|sample| sample.log_z).collect();
        let log_z = softmax(&mut shares) - count.ln();
        let tables = || self.samples.iter().map(|sample| &sample.tables[..]);
        let mean = mixture(tables().map(|own| (1.0 / count, own)));
        let variance =
            tables().map(|own| distance(own, &mean).powi(2)).sum::<f64>() / (count - 1.0);
        // What a trellis holds for certain is not in doubt, even if the others missed it.
        let doubt: f64 = self
            .samples
            .iter()
            .zip(&shares)
            .map(|(sample, share)| {
                share * share * -(sample.lower_bound - sample.log_z).min(0.0).exp_m1()
            })
            .sum();
        let error = if self.is_settled() { 0.0 } else { (variance * doubt).sqrt() };
        let summary = Summary::estimate(
            "importance_sampling",
            Some(log_z.max(self.bounds[0]).min(self.bounds[1])),
        );
        (!self.samples.is_empty() && error.is_finite()).then(|| {
            (Estimate { summary, tables: mixture(shares.into_iter().zip(tables())) }, error)
        })
    }

    pub fn verdict(mut self) -> Option<Estimate> {
        // Rounding may have crossed bounds that meet.
        self.bounds[0] = self.bounds[0].min(self.bounds[1]);
        let (pooled, [lower, upper], mut notes) = (self.pooled(), self.bounds, Vec::new());
        // Of two runs of one method, the later has had more time.
        self.estimates.reverse();
        self.estimates.sort_by_key(Estimate::rank);
        let is_inside = |estimate: &Estimate| {
            estimate.summary.log_z.is_some_and(|log_z| {
                (log_z - log_z.clamp(lower, upper)).abs() <= 1e-6 + 1e-10 * log_z.abs()
            })
        };
        let (inside, outside): (Vec<_>, Vec<_>) = self.estimates.into_iter().partition(is_inside);
        notes.extend(outside.iter().map(|estimate| {
            format!("discarded {}: its log Z is outside the bounds", estimate.summary.method)
        }));
        notes.dedup();
        let mut best = match pooled {
            None => inside.into_iter().next()?,
            Some((sampled, error)) => judge(inside, sampled, error),
        };
        best.summary.notes.append(&mut notes);
        best.summary.log_z = best.summary.log_z.map(|log_z| log_z.clamp(lower, upper));
        best.summary.log_z_bounds = [lower, upper];
        Some(best)
    }
}

/// The first of the estimates that the samples do not show to be worse than another, or to be wrong.
fn judge(estimates: Vec<Estimate>, mut sampled: Estimate, error: f64) -> Estimate {
    let miss = |estimate: &Estimate| distance(&estimate.tables, &sampled.tables);
    let is_beaten = |best: &Estimate, rival: &Estimate| {
        miss(best).powi(2) - miss(rival).powi(2) > error * distance(&best.tables, &rival.tables)
    };
    let Some(best) = estimates
        .into_iter()
        .reduce(|best, rival| if is_beaten(&best, &rival) { rival } else { best })
    else {
        return sampled;
    };
    if miss(&best) <= SIGNIFICANT * error {
        return best;
    }
    // The share that makes the expected squared error least.
    let share = (error / miss(&best)).powi(2);
    if share > 0.01 {
        sampled.tables = mixture([(share, &best.tables[..]), (1.0 - share, &sampled.tables)]);
        sampled.summary.notes.push(format!(
            "{:.0}% of the beliefs is from {}",
            100.0 * share,
            best.summary.method
        ));
    }
    sampled
}
