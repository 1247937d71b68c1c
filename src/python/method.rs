//! Methods: their options, and the one-off queries that they answer.

use numpy::PyReadonlyArray1;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::convert::{Given, variables};
use super::model::Model;
use super::results::{Assignment, Beliefs};
use super::{released, steered};
use crate::runtime::invalid_argument;
use crate::{
    Auto, ClusterBP, Control, Evidence, Exact, FaceBP, LoopyBP, MeanField, Method, MiniBucket, RSP,
    RegionBP, Separator, TreeReweighted,
};

pub(super) fn field<'py, T: FromPyObjectOwned<'py>>(
    options: &Bound<'py, PyAny>,
    name: &str,
) -> PyResult<T> {
    options.getattr(name)?.extract().map_err(Into::into)
}

fn memory_limit(options: &Bound<PyAny>) -> PyResult<Option<u64>> {
    Ok(field::<Option<f64>>(options, "memory_limit")?.map(|bytes| bytes as u64))
}

pub(super) fn exact(options: &Bound<PyAny>, model: &crate::Model) -> PyResult<Exact> {
    let order: Option<Bound<PyAny>> = field(options, "order")?;
    Ok(Exact {
        memory_limit: memory_limit(options)?,
        max_operations: field(options, "max_operations")?,
        order: order.map(|order| variables(model, &order)).transpose()?,
    })
}

fn numbers(options: &Bound<PyAny>, name: &str) -> PyResult<Option<Vec<f64>>> {
    Ok(field::<Option<PyReadonlyArray1<f64>>>(options, name)?
        .map(|numbers| numbers.as_array().to_vec()))
}

fn sets(
    options: &Bound<PyAny>,
    name: &str,
    model: &crate::Model,
) -> PyResult<Option<Vec<Vec<usize>>>> {
    let sets: Option<Vec<Bound<PyAny>>> = field(options, name)?;
    sets.map(|sets| sets.iter().map(|set| variables(model, set)).collect()).transpose()
}

fn separators(options: &Bound<PyAny>, model: &crate::Model) -> PyResult<Option<Vec<Separator>>> {
    let separator = |(a, b, own): (usize, usize, Option<Bound<PyAny>>)| {
        Ok(Separator {
            clusters: [a, b],
            variables: own.map(|own| variables(model, &own)).transpose()?,
        })
    };
    field::<Option<Vec<_>>>(options, "separators")?
        .map(|all| all.into_iter().map(separator).collect())
        .transpose()
}

pub(super) fn region_bp(options: &Bound<PyAny>, model: &crate::Model) -> PyResult<RegionBP> {
    Ok(RegionBP {
        regions: sets(options, "regions", model)?,
        counting_numbers: numbers(options, "counting_numbers")?,
        max_iterations: field(options, "max_iterations")?,
        tolerance: field(options, "tolerance")?,
    })
}

/// The method that an options object of `loopfold.methods` describes.
pub(super) fn method(options: &Bound<PyAny>, model: &crate::Model) -> PyResult<Box<dyn Method>> {
    let text = |name| field::<String>(options, name);
    let (max_iterations, tolerance) =
        (|| field(options, "max_iterations"), || field(options, "tolerance"));
    Ok(match text("name")?.as_str() {
        "exact" => Box::new(exact(options, model)?),
        "rsp" => Box::new(RSP {
            mode: text("mode")?.parse()?,
            radius: field(options, "radius")?,
            max_nodes: field(options, "max_nodes")?,
            node_marginals: text("node_marginals")?.parse()?,
        }),
        "lbp" => Box::new(LoopyBP {
            damping: field(options, "damping")?,
            schedule: text("schedule")?.parse()?,
            max_iterations: max_iterations()?,
            tolerance: tolerance()?,
        }),
        "trw" => Box::new(TreeReweighted {
            edge_weights: numbers(options, "edge_weights")?,
            damping: field(options, "damping")?,
            schedule: text("schedule")?.parse()?,
            max_iterations: max_iterations()?,
            tolerance: tolerance()?,
            effort: field(options, "effort")?,
        }),
        "mean_field" => {
            Box::new(MeanField { max_iterations: max_iterations()?, tolerance: tolerance()? })
        }
        "cluster_bp" => Box::new(ClusterBP {
            clusters: sets(options, "clusters", model)?,
            max_table_size: field(options, "max_table_size")?,
            separators: separators(options, model)?,
            max_iterations: max_iterations()?,
            tolerance: tolerance()?,
        }),
        "region_bp" => Box::new(region_bp(options, model)?),
        "face_bp" => Box::new(FaceBP {
            clamp: field(options, "clamp")?,
            max_iterations: max_iterations()?,
            tolerance: tolerance()?,
        }),
        "mini_bucket" => Box::new(MiniBucket {
            max_table_size: field(options, "max_table_size")?,
            max_iterations: max_iterations()?,
            tolerance: tolerance()?,
        }),
        "auto" => Box::new(Auto {
            time_limit: field(options, "time_limit")?,
            memory_limit: memory_limit(options)?,
        }),
        other => return Err(invalid_argument!("there is no method {other:?}").into()),
    })
}

/// A model, its evidence, a method's options, a result to start from and a progress callback.
#[derive(FromPyObject)]
pub(super) struct Request<'py>(
    Bound<'py, Model>,
    Given<'py>,
    Bound<'py, PyAny>,
    Option<Bound<'py, Beliefs>>,
    Option<Py<PyAny>>,
);

type Query<R> =
    fn(&(dyn Method + 'static), &crate::Model, &Evidence, &mut Control) -> crate::Result<R>;

impl Request<'_> {
    /// Runs a query on a snapshot, so that other threads may go on using the model.
    fn ask<R: Send>(self, query: Query<R>) -> PyResult<R> {
        let Request(model, given, options, init, progress) = self;
        let (py, model) = (model.py(), model.try_borrow()?.0.clone());
        let (evidence, method) = (given.resolve(&model)?, method(&options, &model)?);
        let init = init.as_ref().map(|init| &init.get().0);
        let name: String = field(&options, "name")?;
        let advice = match name.as_str() {
            "auto" => "raise time_limit",
            "lbp" | "trw" => "raise max_iterations, or damping if it oscillates",
            _ => "raise max_iterations",
        };
        steered(py, [&name, advice], init, progress, |control| {
            query(&*method, &model, &evidence, control)
        })
    }
}

#[pyfunction]
pub(super) fn infer(request: Request) -> PyResult<Beliefs> {
    request.ask(Method::infer).map(Beliefs)
}

#[pyfunction]
pub(super) fn log_z(request: Request) -> PyResult<f64> {
    request.ask(Method::log_z)
}

#[pyfunction]
pub(super) fn log_probability(request: Request) -> PyResult<f64> {
    request.ask(Method::log_probability)
}

#[pyfunction]
pub(super) fn map(request: Request) -> PyResult<Assignment> {
    request.ask(Method::map).map(Assignment)
}

#[pyfunction]
pub(super) fn survey<'py>(
    model: &Bound<'py, Model>,
    given: Given,
    options: &Bound<PyAny>,
) -> PyResult<Bound<'py, PyDict>> {
    let (py, model) = (model.py(), model.try_borrow()?.0.clone());
    let (evidence, options) = (given.resolve(&model)?, exact(options, &model)?);
    let survey = released(py, || crate::survey(&model, &evidence, &options))?;
    let fields = PyDict::new(py);
    fields.set_item("is_gop", survey.is_gop)?;
    fields.set_item("removed_share", survey.removed_share)?;
    fields.set_item("width", survey.width)?;
    fields.set_item("operations", survey.operations)?;
    fields.set_item("gave_up", survey.gave_up)?;
    fields.set_item("memory", survey.memory)?;
    Ok(fields)
}
