//! One node's life in a cluster: it connects, starts, leaves and closes.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use taproom_store::sharing::{Channel, Lease, NodeId, Service};
use taproom_store::tasks::Health;
use taproom_store::{Error, Result, Settings, Store};
use tokio::net::TcpListener;
use tokio::sync::{oneshot, watch};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::catalog::Entry;
use crate::config::Config;
use crate::databases::Databases;
use crate::host::Host;
use crate::layout::Layout;
use crate::node::buckets::Adopter;
use crate::node::copies::Copies;
use crate::node::directory::Services;
use crate::node::editor::Editor;
use crate::node::membership::Membership;
use crate::node::session::Session;
use crate::node::{creation, garbage, reconciler};
use crate::status::{Rebalance, Status};
use crate::transport::{Keys, listen};

/// How long closing waits for the copies to finish their writes. After that the next owner's fence
/// refuses them.
const CLOSING_PATIENCE: Duration = Duration::from_secs(20);

/// This node's part in a cluster.
pub struct Cluster {
    store: Arc<Store>,
    session: Arc<Session>,
    editor: Arc<Editor>,
    membership: Arc<Membership>,
    layouts: watch::Sender<Arc<Layout>>,
    /// Taken out when the node starts.
    listener: Mutex<Option<(TcpListener, Keys)>>,
    /// Set when the node starts.
    copies: OnceLock<Arc<Copies>>,
    /// Creations take turns, so that a burst of them leaves one draft at a time in the map.
    creating: tokio::sync::Mutex<()>,
    tasks: TaskTracker,
    closing: CancellationToken,
}

/// Its life.
impl Cluster {
    /// Checks the databases, creates the tables if need be, takes a lease and reads the catalog.
    /// Start it soon: changes of settings wait for every node that has a lease.
    pub async fn connect(config: Config, store: Arc<Store>) -> Result<Arc<Self>> {
        let listener = (config.listener.set_nonblocking(true))
            .and_then(|()| TcpListener::from_std(config.listener))
            .map_err(|error| Error::Storage(format!("cannot listen for other nodes: {error}")))?;
        let databases = Databases::open(&config.urls, config.allows_unreplicated).await?;
        let keys = Keys::new(&databases.home().identity.secret)
            .map_err(|error| Error::Storage(format!("the nodes' secret is unusable: {error}")))?;
        let session = Arc::new(Session::new(databases, keys.clone(), config.lease));
        let editor = Arc::new(Editor::new(session.clone()));
        let membership = Membership::register(editor.clone(), config.address).await?;
        Ok(Arc::new(Self {
            store,
            session,
            editor,
            membership: membership.into(),
            layouts: watch::Sender::default(),
            listener: Some((listener, keys)).into(),
            copies: OnceLock::new(),
            creating: tokio::sync::Mutex::default(),
            tasks: TaskTracker::new(),
            closing: CancellationToken::new(),
        }))
    }

    /// Opens every bucket and joins the map. It waits for as long as the database is away.
    pub async fn start(&self, host: Arc<dyn Host>) -> Result<()> {
        let (listener, keys) = self.listener.lock().take().expect("a node starts once");
        let new_copies = || Copies::new(self.session.clone(), host.clone()).into();
        let copies = self.copies.get_or_init(new_copies).clone();
        let (editor, store) = (self.editor.clone(), self.store.clone());
        let mut adopter = Adopter::new(editor, store, host.clone(), copies.clone());
        adopter.begin().await?;
        let services = Arc::new(Services {
            session: self.session.clone(),
            buckets: adopter.open.clone(),
            host,
        });
        (self.tasks).spawn(listen(listener, keys, services, self.closing.clone()));
        self.tasks.spawn(adopter.follow(self.closing.clone()));

        let (session, held, layouts) = (self.session.clone(), copies.clone(), self.layouts.clone());
        self.spawn(async move { reconciler::keep_reconciling(&session, &held, &layouts).await });
        let editor = self.editor.clone();
        self.spawn(async move { editor.keep_planning().await });
        let session = self.session.clone();
        self.spawn(async move { garbage::keep_collecting(&session).await });
        let session = self.session.clone();
        self.spawn(async move { session.databases.keep_checking(&session.health).await });
        let (membership, (joined, outcome)) = (self.membership.clone(), oneshot::channel());
        self.spawn(async move { membership.stay(&copies, joined).await });
        let stopping = |_| Error::Unavailable("this node is stopping".to_owned());
        outcome.await.map_err(stopping)?
    }

    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        (self.tasks).spawn(self.closing.clone().run_until_cancelled_owned(task));
    }

    /// Hands its partitions over, for up to `patience`. It forwards requests until it is closed.
    pub async fn leave(&self, patience: Duration) {
        self.membership.leave(patience).await;
    }

    /// Closes its copies and gives up its lease. Close the store afterwards.
    pub async fn close(&self) {
        self.closing.cancel();
        self.tasks.close();
        let closed = async {
            self.tasks.wait().await;
            if let Some(copies) = self.copies.get() {
                copies.close_all(self.this_node()).await;
            }
        };
        if timeout(CLOSING_PATIENCE, closed).await.is_err() {
            log::warn!("not every partition was closed in {CLOSING_PATIENCE:?}");
        }
        self.membership.retire().await;
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.closing.cancel();
    }
}

/// The catalog. A change returns once every node has adopted it, or has been evicted.
impl Cluster {
    /// Creates a bucket, and waits a little for all of its partitions to be served.
    pub async fn create_bucket(&self, settings: Settings) -> Result<()> {
        let _turn = self.creating.lock().await;
        creation::create_bucket(&self.editor, &self.store, &settings).await
    }

    /// Drops a bucket. Its rows are deleted in the background.
    pub async fn drop_bucket(&self, name: &str) -> Result<()> {
        creation::drop_bucket(&self.editor, name).await
    }

    /// What the server last saved under this name. Never waits.
    pub fn entry(&self, name: &str) -> Option<Entry> {
        self.session.snapshot().entries.get(name).cloned()
    }

    /// False if the entry's revision is no longer `old`. [`Self::entry`] then has the newer one.
    pub async fn save_entry(&self, name: &str, old: Option<u64>, body: Bytes) -> Result<bool> {
        (self.editor.save_entry(name, old.unwrap_or(0), &body)).await
    }
}

/// What this node knows. None of these waits.
impl Cluster {
    /// It changes if the node is evicted.
    pub fn this_node(&self) -> NodeId {
        self.session.this_node()
    }

    /// The same one for the life of the process.
    pub fn lease(&self) -> &Arc<Lease> {
        &self.session.lease
    }

    /// The other live nodes, in order.
    pub fn other_nodes(&self) -> Vec<NodeId> {
        self.session.other_nodes()
    }

    /// Begins a conversation with a service of another node that belongs to no bucket.
    pub fn connect_to(&self, node: NodeId, service: Service) -> Result<Channel> {
        self.session.converse(node, service, None).map(Channel::new)
    }

    /// What clients are to be told now.
    pub fn layout(&self) -> Arc<Layout> {
        self.layouts.borrow().clone()
    }

    /// Gives each new layout.
    pub fn watch_layout(&self) -> watch::Receiver<Arc<Layout>> {
        self.layouts.subscribe()
    }

    /// What operators are to be told now.
    pub fn status(&self) -> Status {
        Status::new(&self.session)
    }

    /// Whether no moves are left, which is cheaper to learn here than from [`Self::status`].
    pub fn is_balanced(&self) -> bool {
        Rebalance::new(&self.session.snapshot()).is_balanced
    }

    /// This node's problems with the cluster.
    pub fn health(&self) -> &Health {
        &self.session.health
    }
}
