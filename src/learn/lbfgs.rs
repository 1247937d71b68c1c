//! Limited-memory BFGS, to maximise a function whose value and gradient come together.

use std::collections::VecDeque;

use crate::runtime::Result;

/// The steps that are remembered, unless there are so many parameters that they would not fit.
const MEMORY: usize = 24;
const MOST_NUMBERS: usize = 1 << 26;
/// No parameter, a log weight, moves further than this in one step.
const LONGEST_STEP: f64 = 20.0;
const TRIALS: usize = 20;

/// A function's value and gradient somewhere.
pub(super) struct Point {
    pub parameters: Vec<f64>,
    pub value: f64,
    pub gradient: Vec<f64>,
}

pub(super) type Objective<'a> = dyn FnMut(Vec<f64>) -> Result<Point> + 'a;

fn dot(a: &[f64], b: &[f64]) -> f64 {
    ndarray::aview1(a).dot(&ndarray::aview1(b))
}

fn add_scaled(sum: &mut [f64], scale: f64, other: &[f64]) {
    sum.iter_mut().zip(other).for_each(|(sum, other)| *sum += scale * other);
}

pub(super) struct Lbfgs {
    pub point: Point,
    /// A guess at one over each parameter's curvature; 0 for one that must stay.
    scales: Vec<f64>,
    /// Recent steps, the newest last: each with the fall of the gradient, and the product of the two.
    steps: VecDeque<(Vec<f64>, Vec<f64>, f64)>,
}

impl Lbfgs {
    pub fn new(point: Point, scales: Vec<f64>) -> Self {
        Lbfgs { point, scales, steps: VecDeque::new() }
    }

    /// The two-loop recursion.
    fn direction(&self) -> Vec<f64> {
        let (mut direction, mut shares) = (self.point.gradient.clone(), Vec::new());
        for (step, fall, product) in self.steps.iter().rev() {
            shares.push(dot(step, &direction) / product);
            add_scaled(&mut direction, -shares[shares.len() - 1], fall);
        }
        let size = self.steps.back().map_or(1.0, |(_, fall, product)| {
            product
                / fall
                    .iter()
                    .zip(&self.scales)
                    .map(|(fall, scale)| fall * fall * scale)
                    .sum::<f64>()
        });
        direction.iter_mut().zip(&self.scales).for_each(|(part, scale)| *part *= size * scale);
        for ((step, fall, product), share) in self.steps.iter().zip(shares.into_iter().rev()) {
            let correction = share - dot(fall, &direction) / product;
            add_scaled(&mut direction, correction, step);
        }
        direction
    }

    /// A step along a direction that meets Wolfe's conditions, or failing that gains anything.
    ///
    /// Near the optimum a gain is lost in rounding, so the slope stands in for it (Hager and Zhang).
    fn search(&self, direction: &[f64], objective: &mut Objective) -> Result<Option<(f64, Point)>> {
        let (start, slope) = (&self.point, dot(&self.point.gradient, direction));
        if slope.is_nan() || slope <= 0.0 {
            return Ok(None);
        }
        let (reach, rounding) = (
            direction.iter().fold(0.0, |most: f64, part| most.max(part.abs())),
            1e-12 * start.value.abs().max(1.0),
        );
        let longest = LONGEST_STEP / reach;
        let mut length =
            if self.steps.is_empty() { reach.max(1.0).recip() } else { longest.min(1.0) };
        let (mut short, mut long, mut best) = ((0.0, slope), None, None);
        for _ in 0..TRIALS {
            let mut parameters = start.parameters.clone();
            add_scaled(&mut parameters, length, direction);
            let point = objective(parameters)?;
            let (gain, own_slope) = (point.value - start.value, dot(&point.gradient, direction));
            if gain >= 1e-4 * length * slope || (gain >= -rounding && own_slope >= -0.8 * slope) {
                if own_slope <= 0.9 * slope || length >= longest {
                    return Ok(Some((length, point)));
                }
                (short, best) =
                    ((length, own_slope), Some((length, point)).filter(|_| gain > 0.0).or(best));
            } else {
                long = Some((length, own_slope));
            }
            length = match long {
                None => longest.min(4.0 * length),
                Some((far, far_slope)) => {
                    let share = if far_slope < 0.0 { short.1 / (short.1 - far_slope) } else { 0.5 };
                    short.0 + share.clamp(0.1, 0.9) * (far - short.0)
                }
            };
        }
        Ok(best)
    }

    /// Takes a step, and tells whether one could be found.
    pub fn advance(&mut self, objective: &mut Objective) -> Result<bool> {
        loop {
            let mut step = self.direction();
            let Some((length, point)) = self.search(&step, objective)? else {
                if std::mem::take(&mut self.steps).is_empty() {
                    return Ok(false);
                }
                continue;
            };
            let mut fall = std::mem::replace(&mut self.point, point).gradient;
            add_scaled(&mut fall, -1.0, &self.point.gradient);
            step.iter_mut().for_each(|part| *part *= length);
            let product = dot(&step, &fall);
            if product > 0.0 {
                let memory = (MOST_NUMBERS / step.len().max(1)).clamp(5, MEMORY);
                self.steps.push_back((step, fall, product));
                self.steps.drain(..self.steps.len().saturating_sub(memory));
            }
            return Ok(true);
        }
    }
}
