//! The queries that only the exact engine answers, with or without a plan.

use numpy::{IntoPyArray, PyArray1, PyArray2, PyReadonlyArray2};
use pyo3::prelude::*;

use super::convert::Given;
use super::method::exact;
use super::model::Model;
use super::plan::Plan;
use super::released;
use super::results::{Assignment, Beliefs, Shaped, shaped};
use crate::{Exact, Rows};

/// States, the variable of each column, and whether to mark bad rows.
#[derive(FromPyObject)]
pub(super) struct Cases<'py>(PyReadonlyArray2<'py, i64>, Vec<usize>, bool);

impl Cases<'_> {
    pub fn rows(&self) -> Rows<'_> {
        Rows { states: self.0.as_array(), columns: self.1.clone(), mark_errors: self.2 }
    }
}

type Vector<'py> = Bound<'py, PyArray1<f64>>;

#[pyclass(module = "loopfold._core", frozen)]
pub(super) struct Solver {
    model: crate::Model,
    options: Exact,
    plan: Option<crate::Plan>,
}

#[pymethods]
impl Solver {
    #[new]
    fn new(model: &Bound<Model>, options: &Bound<PyAny>, plan: Option<&Plan>) -> PyResult<Self> {
        let model = model.try_borrow()?.0.clone();
        Ok(Solver {
            options: exact(options, &model)?,
            model,
            plan: plan.map(|plan| plan.0.clone()),
        })
    }

    /// Beliefs that are right about the targets alone.
    fn infer(&self, py: Python, targets: Vec<usize>, given: Given) -> PyResult<Beliefs> {
        let evidence = given.resolve(&self.model)?;
        released(py, || {
            crate::exact::beliefs(&self.model, &evidence, Some(&targets), &self.options)
        })
        .map(Beliefs)
    }

    fn joint<'py>(
        &self,
        py: Python<'py>,
        scope: Vec<usize>,
        given: Given,
    ) -> PyResult<Shaped<'py>> {
        let evidence = given.resolve(&self.model)?;
        Ok(shaped(
            py,
            released(py, || crate::joint(&self.model, &scope, &evidence, &self.options))?,
        ))
    }

    fn marginal_map(&self, py: Python, scope: Vec<usize>, given: Given) -> PyResult<Assignment> {
        let evidence = given.resolve(&self.model)?;
        released(py, || crate::marginal_map(&self.model, &scope, &evidence, &self.options))
            .map(Assignment)
    }

    fn sample<'py>(
        &self,
        py: Python<'py>,
        count: usize,
        given: Given,
        seed: u64,
    ) -> PyResult<Bound<'py, PyArray2<usize>>> {
        let evidence = given.resolve(&self.model)?;
        let rows = released(py, || match &self.plan {
            Some(plan) => plan.sample(count, &evidence, seed),
            None => crate::sample(&self.model, count, &evidence, seed, &self.options),
        })?;
        Ok(rows.into_pyarray(py))
    }

    fn predict<'py>(
        &self,
        py: Python<'py>,
        cases: Cases,
        targets: Vec<usize>,
    ) -> PyResult<(Bound<'py, PyArray2<f64>>, Vector<'py>)> {
        let rows = cases.rows();
        let found = released(py, || match &self.plan {
            Some(plan) => plan.predict(&rows, &targets),
            None => crate::predict(&self.model, &rows, &targets, &self.options),
        })?;
        Ok((found.probabilities.into_pyarray(py), found.log_probability.into_pyarray(py)))
    }

    fn log_likelihood<'py>(&self, py: Python<'py>, cases: Cases) -> PyResult<Vector<'py>> {
        let rows = cases.rows();
        let found = released(py, || match &self.plan {
            Some(plan) => plan.log_likelihood(&rows),
            None => crate::log_likelihood(&self.model, &rows, &self.options),
        })?;
        Ok(found.into_pyarray(py))
    }

    fn impute<'py>(&self, py: Python<'py>, cases: Cases) -> PyResult<Bound<'py, PyArray2<i64>>> {
        let rows = cases.rows();
        let found = released(py, || match &self.plan {
            Some(plan) => plan.impute(&rows),
            None => crate::impute(&self.model, &rows, &self.options),
        })?;
        Ok(found.into_pyarray(py))
    }
}
