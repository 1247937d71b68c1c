//! The arithmetic of the differentiable layers.

use ndarray::Array3;
use numpy::{IntoPyArray, PyArray1, PyArray2, PyArray3, PyReadonlyArray2, PyReadonlyArray3};
use pyo3::prelude::*;

use super::method::exact;
use super::released;
use crate::Potentials;

/// The tables of each block, the labels and the mask.
#[derive(FromPyObject)]
pub(super) struct Batch<'py>(
    Vec<PyReadonlyArray3<'py, f64>>,
    Option<PyReadonlyArray2<'py, i64>>,
    Option<PyReadonlyArray2<'py, bool>>,
);

impl Batch<'_> {
    fn ask<R: Send>(
        &self,
        py: Python,
        query: impl FnOnce(&Potentials) -> crate::Result<R> + Send,
    ) -> PyResult<R> {
        let potentials = Potentials {
            tables: self.0.iter().map(|block| block.as_array()).collect(),
            labels: self.1.as_ref().map(|labels| labels.as_array()),
            mask: self.2.as_ref().map(|mask| mask.as_array()),
        };
        released(py, || query(&potentials))
    }
}

type Blocks<'py> = Vec<Bound<'py, PyArray3<f64>>>;

fn blocks(py: Python<'_>, blocks: Vec<Array3<f64>>) -> Blocks<'_> {
    blocks.into_iter().map(|block| block.into_pyarray(py)).collect()
}

#[pyclass(module = "loopfold._core", frozen)]
pub(super) struct Layer(crate::Layer);

#[pymethods]
impl Layer {
    #[new]
    fn new(
        state_counts: Vec<usize>,
        scopes: Vec<PyReadonlyArray2<usize>>,
        options: &Bound<PyAny>,
    ) -> PyResult<Self> {
        let limits =
            exact(options, &crate::Model::with_state_counts(state_counts.iter().copied())?)?;
        let scopes = Vec::from_iter(scopes.iter().map(|block| block.as_array()));
        released(options.py(), || crate::Layer::new(&state_counts, &scopes, &limits)).map(Layer)
    }

    fn log_z<'py>(&self, py: Python<'py>, batch: Batch) -> PyResult<Bound<'py, PyArray1<f64>>> {
        Ok(batch.ask(py, |potentials| self.0.log_z(potentials))?.into_pyarray(py))
    }

    fn marginals<'py>(
        &self,
        py: Python<'py>,
        batch: Batch,
    ) -> PyResult<(Bound<'py, PyArray1<f64>>, Blocks<'py>)> {
        let (log_z, marginals) = batch.ask(py, |potentials| self.0.marginals(potentials))?;
        Ok((log_z.into_pyarray(py), blocks(py, marginals)))
    }

    fn hessian_product<'py>(
        &self,
        py: Python<'py>,
        batch: Batch,
        direction: Vec<PyReadonlyArray3<f64>>,
    ) -> PyResult<Blocks<'py>> {
        let direction = Vec::from_iter(direction.iter().map(|block| block.as_array()));
        Ok(blocks(py, batch.ask(py, |potentials| self.0.hessian_product(potentials, &direction))?))
    }

    fn decode<'py>(&self, py: Python<'py>, batch: Batch) -> PyResult<Bound<'py, PyArray2<i64>>> {
        Ok(batch.ask(py, |potentials| self.0.decode(potentials))?.into_pyarray(py))
    }
}
