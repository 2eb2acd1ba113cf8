//! Blocking functions as axum handlers.

use std::any::type_name;
use std::fmt;
use std::panic::Location;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::handler::Handler;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};

use super::Permit;
use crate::{Error, JobBuilder, Pool};

/// Makes an axum handler of a blocking function, which runs on `pool`.
///
/// The function takes up to 16 extractors and returns any `IntoResponse`. The extractors run in
/// the request's async task; the function and its `into_response` run on a worker. A refusal, a
/// timeout or a panic is answered as its [`Error`] is.
///
/// If the request is dropped, as when its client disconnects, a queued job never starts and a
/// running one sees [`is_cancelled`](crate::is_cancelled) turn true. The job holds the request's
/// [`Permit`] until it returns. Metrics and alarms know it by this call's line and the function's name.
///
/// ```
/// use std::time::Duration;
/// use axum::{Router, extract::Path, routing::get};
/// use corepool::{Pool, web::blocking};
///
/// fn invoice(Path(id): Path<u32>) -> String {
///     format!("invoice {id}") // a database query, a PDF renderer, ...
/// }
///
/// let pool = Pool::builder("invoices").max(8).build()?;
/// let app: Router = Router::new()
///     .route("/invoices/{id}", get(blocking(&pool, invoice).timeout(Duration::from_secs(2))));
/// # Ok::<(), corepool::SettingsError>(())
/// ```
#[track_caller]
pub fn blocking<F: BlockingFn<A>, A>(pool: &Pool, handler: F) -> Blocking<F> {
    Blocking {
        pool: pool.clone(),
        handler: Arc::new(handler),
        location: Location::caller(),
        timeout: None,
        tenant_of: None,
    }
}

/// Lets the compiler refuse an unfit function where it is named, and say why. It is not exported.
#[diagnostic::on_unimplemented(
    message = "this is not a blocking handler",
    label = "expected a plain `Fn` of up to 16 extractors that returns an `IntoResponse`",
    note = "an `async` function needs no `blocking`: route it directly, and give its blocking calls to the pool",
    note = "to answer 500 for another library's error, return `Result<_, corepool::Error>` and use `.map_err(Error::failed)`"
)]
pub trait BlockingFn<Arguments> {}

/// The axum handler that [`blocking`] returns.
#[must_use = "a handler does nothing until it is routed"]
pub struct Blocking<F> {
    pool: Pool,
    handler: Arc<F>,
    location: &'static Location<'static>,
    timeout: Option<Duration>,
    tenant_of: Option<Arc<TenantOf>>,
}

type TenantOf = dyn Fn(&Parts) -> Option<String> + Send + Sync;

impl<F> Blocking<F> {
    /// Answers 504 unless the job ends within `timeout`, as [`or_timeout`](crate::Task::or_timeout) does.
    ///
    /// It counts from when the extractors have finished, and includes the wait in the pool's queue.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Takes each job's [tenant](crate::JobBuilder::tenant) from its request. Requests that give `None` count as one.
    ///
    /// `key` runs in the request's async task, before the extractors. Give it something that you have
    /// authenticated: a client that can make up tenants gets a share for each.
    ///
    /// ```
    /// use axum::{Router, routing::get};
    /// use corepool::{Pool, web::blocking};
    ///
    /// #[derive(Clone)]
    /// struct Account(u64); // put there by your login middleware
    ///
    /// let pool = Pool::builder("reports").build()?;
    /// let report = blocking(&pool, || "42 orders").tenant(|request| Some(request.extensions.get::<Account>()?.0));
    /// let app: Router = Router::new().route("/report", get(report));
    /// # Ok::<(), corepool::SettingsError>(())
    /// ```
    pub fn tenant<K: fmt::Display>(self, key: impl Fn(&Parts) -> Option<K> + Send + Sync + 'static) -> Self {
        Self { tenant_of: Some(Arc::new(move |request| Some(key(request)?.to_string()))), ..self }
    }

    fn read_tenant(&self, request: Request) -> (Request, Option<String>) {
        let Some(tenant_of) = &self.tenant_of else { return (request, None) };
        let (parts, body) = request.into_parts();
        let tenant = tenant_of(&parts);
        (Request::from_parts(parts, body), tenant)
    }
}

impl<F: Send + Sync + 'static> Blocking<F> {
    async fn run<R, C>(self, permit: Option<Permit>, tenant: Option<String>, call: C) -> Result<Response, Error>
    where
        C: FnOnce(&F) -> R + Send + 'static,
        R: IntoResponse,
    {
        let Self { pool, handler, location, timeout, .. } = self;
        let job = tenant.into_iter().fold(pool.job(), JobBuilder::tenant);
        let task = job.location(location).name(type_name::<F>()).supply_async(move || {
            let _permit = permit;
            call(&handler).into_response()
        });
        match timeout {
            Some(timeout) => task.or_timeout(timeout).await,
            None => task.cancel_on_drop().await,
        }
    }
}

/// Each arity wraps the function in an async closure with the same arguments, and leaves the
/// extracting to axum's own `Handler` for that closure.
macro_rules! impl_handler {
    ($marker:ty, [$($generic:ident),*], [$($argument:ident),*], $($bounds:tt)*) => {
        #[diagnostic::do_not_recommend]
        impl<F: Fn($($argument),*) -> R, R: IntoResponse, $($argument),*> BlockingFn<($($argument,)*)> for F {}

        #[allow(non_snake_case, reason = "each argument is named after its type")]
        impl<F, R, S, $($generic),*> Handler<$marker, S> for Blocking<F>
        where
            F: Fn($($argument),*) -> R + Send + Sync + 'static,
            R: IntoResponse + 'static,
            S: Send + Sync + 'static,
            $($argument: Send + 'static,)*
            $($bounds)*
        {
            type Future = Pin<Box<dyn Future<Output = Response> + Send>>;

            fn call(self, request: Request, state: S) -> Self::Future {
                let permit = request.extensions().get().cloned();
                let (request, tenant) = self.read_tenant(request);
                let submit = move |$($argument),*| self.run(permit, tenant, move |handler| handler($($argument),*));
                Handler::<$marker, S>::call(submit, request, state)
            }
        }
    };
}

macro_rules! impl_handlers {
    () => {
        impl_handler!(((),), [], [],);
    };
    ($last:ident $($head:ident)*) => {
        impl_handler!(
            (M, $($head,)* $last), [M, $($head,)* $last], [$($head,)* $last],
            $($head: FromRequestParts<S>,)* $last: FromRequest<S, M>
        );
        impl_handlers!($($head)*);
    };
}

impl_handlers!(T1 T2 T3 T4 T5 T6 T7 T8 T9 T10 T11 T12 T13 T14 T15 T16);

impl<F> Clone for Blocking<F> {
    fn clone(&self) -> Self {
        Self { pool: self.pool.clone(), handler: self.handler.clone(), tenant_of: self.tenant_of.clone(), ..*self }
    }
}

impl<F> fmt::Debug for Blocking<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Blocking")
            .field("pool", &self.pool.name())
            .field("handler", &type_name::<F>())
            .field("timeout", &self.timeout)
            .finish()
    }
}
