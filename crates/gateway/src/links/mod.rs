//! Port links and cubes: who is let in, and what passes each way.

mod credentials;
mod cubes;
mod headers;
mod office;
mod passage;
mod upstream;

use std::net::IpAddr;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use glac_control::{PortOf, Ports};
use glac_types::{Error, ErrorCode, Region, Token};
use hyper::body::Incoming;
use hyper::{HeaderMap, Request, StatusCode, Version, header};

use self::credentials::Credentials;
pub use self::office::Office;
use self::upstream::{Protocol, Unanswered, Upstream};

/// One client's connection.
#[derive(Debug)]
pub struct Visitor {
    office: Office,
    /// Where it has come in.
    region: Region,
    address: IpAddr,
    uses_tls: bool,
    upstream: Upstream,
}

impl Visitor {
    pub fn new(office: Office, region: Region, address: IpAddr, uses_tls: bool) -> Self {
        Self { office, region, address, uses_tls, upstream: Upstream::default() }
    }

    pub async fn visit(&self, link: PortOf, request: Request<Body>) -> Response {
        let visit = self.try_visit(link, request).await;
        visit.unwrap_or_else(crate::refusal)
    }

    async fn try_visit(&self, link: PortOf, mut request: Request<Body>) -> Result<Response, Error> {
        passage::refuse_connect(&request)?;
        let host = crate::authority(&request).unwrap_or_default().to_owned();
        let credentials = Credentials::take(&mut request);
        let has_one_in_its_url = credentials.query.is_some();
        let to_keep = self.admit(&link, credentials, request.headers()).await?;

        let site = self.office.site();
        // A page that is shown with the token in its address could read it there.
        let mut response = if has_one_in_its_url && headers::is_navigation(&request) {
            let location = format!("//{host}{}", request.uri());
            (StatusCode::SEE_OTHER, [(header::LOCATION, location)]).into_response()
        } else {
            headers::introduce(request.headers_mut(), &host, self.address, site.scheme());
            self.pass(&link, request).await?
        };
        credentials::settle_cookies(response.headers_mut(), to_keep, site.is_https);
        Ok(response)
    }

    /// Gives the token for the cookie, if there is to be a new one.
    async fn admit(
        &self,
        link: &PortOf,
        Credentials { header, query, cookies }: Credentials,
        headers: &HeaderMap,
    ) -> Result<Option<Token>, Error> {
        if self.office.is_public(link)? {
            return Ok(None);
        }
        let check = async |credential: String| self.office.admit(&link.sandbox, &credential).await;
        if let Some(credential) = query {
            return check(credential).await.map(Some);
        }
        if let Some(credential) = header {
            return check(credential).await.map(|_| None);
        }
        let message = "this port is private; send a key, or a token with the `ports` scope, in the \
                       Glac-Token header or as ?sandbox_token=";
        let mut refusal = Error::new(ErrorCode::Unauthorized, message);
        // To a browser all links are one site, and it sends the cookie for another sandbox's page.
        let origin = headers.get(header::ORIGIN).map(|origin| {
            let (_, authority) = origin.to_str().ok()?.split_once("://")?;
            Some(self.office.site().link(authority)?.sandbox)
        });
        // A page that sends no referrer gives `null` as the origin of its own forms.
        let is_its_own = headers.get("sec-fetch-site").is_some_and(|it| it == "same-origin");
        if is_its_own || origin.is_none_or(|sandbox| sandbox.as_ref() == Some(&link.sandbox)) {
            for cookie in cookies {
                match check(cookie).await {
                    Ok(_) => return Ok(None),
                    Err(error) => refusal = error,
                }
            }
        }
        Err(refusal)
    }

    async fn pass(&self, link: &PortOf, mut request: Request<Body>) -> Result<Response, Error> {
        let (ports, claim) = self.office.ports(&link.sandbox).await?;
        let client = passage::prepare(&mut request);
        let mut response = self.exchange(link, &ports, request).await.map_err(|it| it.error)?;
        if let Some(relay) = passage::conclude(&mut response, client, ports, link.port)? {
            tokio::spawn(relay);
        }
        // The sandbox stays awake until the answer's last byte.
        Ok(passage::holding(response, claim))
    }

    async fn exchange(
        &self,
        link: &PortOf,
        ports: &Ports,
        request: Request<Body>,
    ) -> Result<Response<Incoming>, Unanswered> {
        // A browser picks HTTP/2 for any server. Other clients pick it because this one needs it.
        let may_need_http2 = request.version() == Version::HTTP_2
            && (!self.uses_tls || headers::is_grpc(request.headers()));
        let protocol = match may_need_http2 {
            true => self.upstream.discover(link, ports).await,
            false => Ok(Protocol::Http1),
        };
        match protocol {
            Ok(protocol) => self.upstream.send(link, ports, protocol, request).await,
            Err(error) => Err(Unanswered { error, request: Some(request.into()) }),
        }
    }
}
