//! Who a connection is, which bucket it has selected, and what it may do there.
//!
//! [`Session::authorize_in`] is the only way to a bucket's documents.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;

use taproom_store::CollectionId;

use super::features::{Feature, Features};
use super::sasl::Exchange;
use super::selection::Selection;
use super::status::{Failure, Status};
use crate::access::{Extent, Rights, User};
use crate::net::{Link, Phase};
use crate::node::{Node, sees_collection};

pub struct Session {
    pub node: Arc<Node>,
    pub link: Link,
    pub features: Features,
    /// A login that awaits the client's next message.
    pub exchange: Option<Box<Exchange>>,
    /// The name that the login under way was begun with.
    pub claimed_name: Option<String>,
    user: Option<Arc<User>>,
    /// Admitted without a login, for `--memcached-bucket` only.
    is_anonymous: bool,
    grant: Option<Grant>,
}

struct Grant {
    selection: Arc<Selection>,
    /// The user's rights throughout this bucket, worked out again when the user is edited.
    rights: Rights,
    /// Wakes the connection's task when the bucket is dropped. It is polled only once, since that
    /// task never changes and each poll takes a lock that all connections share.
    _closing: Pin<Box<dyn Future<Output = ()> + Send + Sync>>,
}

impl Session {
    pub fn new(node: Arc<Node>, link: Link) -> Self {
        // memcached clients log in only if they are given a password.
        let is_anonymous = node.config.memcached_bucket.is_some() && !node.access.has_password();
        let user = is_anonymous.then(|| Arc::clone(node.access.administrator()));
        Self {
            node,
            link,
            features: Features::default(),
            exchange: None,
            claimed_name: None,
            user,
            is_anonymous,
            grant: None,
        }
    }

    /// Until the login succeeds the phase stays `Head`, whose timeout then covers all of it.
    #[inline]
    pub fn enter(&self, phase: Phase) {
        if self.user.is_some() {
            self.link.enter(phase);
        }
    }

    pub fn log_out(&mut self) {
        self.enter(Phase::Head);
        (self.user, self.grant, self.exchange) = (None, None, None);
        self.is_anonymous = false;
    }

    /// A client that greets or picks a bucket is not a plain memcached one, and must log in.
    pub fn require_login(&mut self) {
        if self.is_anonymous {
            self.log_out();
        }
    }

    /// Fails if the password has changed since the exchange began.
    pub fn log_in(&mut self, user: &User) -> bool {
        self.user = self.node.access.renew(user);
        self.enter(Phase::Working);
        self.user.is_some()
    }

    /// Whether the connection must close: its bucket is dropped, or its user is deleted or has a
    /// new password. The SDKs then connect again, and find out which.
    #[inline]
    pub fn has_ended(&mut self) -> bool {
        if let Some(user) = self.user.as_ref().filter(|user| !user.is_current()) {
            let Some(user) = self.node.access.renew(user) else {
                return true;
            };
            if let Some(grant) = &mut self.grant {
                grant.rights = user.rights(grant.selection.hosted.name(), Extent::Bucket);
            }
            self.user = Some(user);
        }
        self.selection()
            .is_some_and(|selection| selection.bucket().is_closed())
    }

    pub fn user(&self) -> Result<&Arc<User>, Failure> {
        self.user.as_ref().ok_or_else(|| {
            let reason = match self.node.config.memcached_bucket {
                None if self.features.is_plain_memcached() => {
                    "log in and select a bucket, or start the server with --memcached-bucket"
                }
                _ => "log in first",
            };
            Failure::new(Status::NoAccess, reason)
        })
    }

    /// The selected bucket, whatever the user may do there.
    #[inline]
    pub fn selection(&self) -> Option<&Arc<Selection>> {
        self.grant.as_ref().map(|grant| &grant.selection)
    }

    /// The selected bucket, if the user has these rights in the whole of it.
    pub fn authorize(&self, needed: Rights) -> Result<&Arc<Selection>, Failure> {
        self.authorize_over(Extent::Bucket, needed)
    }

    pub fn authorize_over(
        &self,
        extent: Extent<'_>,
        needed: Rights,
    ) -> Result<&Arc<Selection>, Failure> {
        let user = self.user()?;
        let selection = self
            .selection()
            .ok_or_else(|| match self.default_bucket() {
                Some(name) => Failure::new(Status::NoBucket, no_such_bucket(name)),
                None => Failure::new(Status::NoBucket, "select a bucket first"),
            })?;
        user.check(needed, selection.hosted.name(), extent)?;
        Ok(selection)
    }

    /// The selected bucket, if the user has these rights in one of its collections.
    #[inline]
    pub fn authorize_in(
        &self,
        collection: CollectionId,
        needed: Rights,
    ) -> Result<&Arc<Selection>, Failure> {
        match &self.grant {
            Some(grant) if grant.rights.contains(needed) => Ok(&grant.selection),
            _ => self.authorize_by_name(collection, needed),
        }
    }

    #[inline(never)]
    fn authorize_by_name(
        &self,
        collection: CollectionId,
        needed: Rights,
    ) -> Result<&Arc<Selection>, Failure> {
        let bucket = self.authorize(Rights::empty())?.bucket();
        let (user, manifest) = (self.user()?, bucket.manifest());
        // A client that is told of an unknown collection asks again until its timeout. So one that
        // has lost the bucket, or knows no collections, is told that it lacks the right instead.
        let is_told = !user.sees(bucket.name()) || !self.features.has(Feature::Collections);
        match manifest.collection(collection) {
            Some(found) if is_told || sees_collection(user, bucket.name(), &found.name) => {
                self.authorize_over(Extent::Collection(&found.name), needed)
            }
            _ => Err(Failure::unknown(Status::UnknownCollection, manifest.uid())),
        }
    }

    /// Gives the same answer for a bucket that is absent and one that the user may not read.
    pub async fn select(&mut self, name: &str) -> Result<(), Failure> {
        let user = self.user()?;
        let rights = user.rights(name, Extent::Bucket);
        let hosted = self.node.bucket(name).filter(|_| user.sees(name));
        let hosted = hosted.ok_or_else(|| Failure::new(Status::NoAccess, no_such_bucket(name)))?;
        self.link.set_tenant(self.user.as_ref(), Some(&hosted));
        let bucket = Arc::clone(&hosted.bucket);
        let mut closing = Box::pin(async move { bucket.closed().await });
        let _ = poll_fn(|cx| Poll::Ready(closing.as_mut().poll(cx))).await;
        let selection = Arc::new(Selection::new(
            hosted,
            self.link.clone(),
            self.node.config.deadline,
        ));
        self.grant = Some(Grant {
            selection,
            rights,
            _closing: closing,
        });
        Ok(())
    }

    /// Selects `--memcached-bucket` for a client that has no other. If that fails, so will the
    /// command that needed it.
    pub async fn select_default(&mut self) {
        if let Some(name) = self.default_bucket().filter(|_| self.grant.is_none()) {
            let name = name.to_owned();
            let _ = self.select(&name).await;
        }
    }

    /// Clients from before Couchbase 5 cannot select a bucket: they log in under its name.
    pub async fn select_namesake(&mut self, user: &str) {
        if !self.features.has(Feature::SelectBucket) && self.default_bucket().is_none() {
            // Most users are named after no bucket.
            let _ = self.select(user).await;
        }
    }

    fn default_bucket(&self) -> Option<&str> {
        self.node
            .config
            .memcached_bucket
            .as_deref()
            .filter(|_| self.features.is_plain_memcached())
    }
}

fn no_such_bucket(name: &str) -> String {
    format!("there is no bucket named {name:?} that this user may read")
}
