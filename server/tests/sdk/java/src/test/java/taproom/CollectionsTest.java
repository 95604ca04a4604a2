package taproom;

import static com.couchbase.client.java.transactions.config.TransactionOptions.transactionOptions;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.couchbase.client.core.error.CollectionExistsException;
import com.couchbase.client.core.error.ScopeNotFoundException;
import com.couchbase.client.core.error.UserNotFoundException;
import com.couchbase.client.java.Bucket;
import com.couchbase.client.java.Cluster;
import com.couchbase.client.java.ClusterOptions;
import com.couchbase.client.java.Collection;
import com.couchbase.client.java.json.JsonObject;
import com.couchbase.client.java.kv.LookupInSpec;
import com.couchbase.client.java.kv.MutateInSpec;
import com.couchbase.client.java.kv.ScanType;
import com.couchbase.client.java.manager.user.AuthDomain;
import com.couchbase.client.java.manager.user.Role;
import com.couchbase.client.java.manager.user.User;
import com.couchbase.client.java.transactions.TransactionAttemptContext;
import com.couchbase.client.java.transactions.TransactionGetResult;
import com.couchbase.client.java.transactions.error.TransactionFailedException;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.Set;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicReference;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Collections, attributes, scans, users and transactions, through the official Java SDK. */
class CollectionsTest {
  private static final Duration PATIENCE = Duration.ofMinutes(1);
  private static final int ACCOUNTS = 8;
  private static final int OPENING_BALANCE = 100;

  @TempDir static Path folder;
  private static Server server;
  private static Cluster cluster;
  private static Bucket bucket;

  @BeforeAll
  static void connect() throws Exception {
    server = new Server(folder);
    assertEquals(202, server.send("POST", "/pools/default/buckets", "name=shop"));
    ClusterOptions options =
        ClusterOptions.clusterOptions("Administrator", "password")
            .environment(env -> env.timeoutConfig(timeouts -> timeouts.kvTimeout(PATIENCE)));
    cluster = Cluster.connect("couchbase://" + server.kv, options);
    bucket = cluster.bucket("shop");
    bucket.waitUntilReady(PATIENCE);
    bucket.collections().createScope("s");
  }

  @AfterAll
  static void disconnect() throws Exception {
    cluster.disconnect();
    server.stop(true);
  }

  private static Collection create(String name) {
    bucket.collections().createCollection("s", name);
    return bucket.scope("s").collection(name);
  }

  private static JsonObject holding(int n) {
    return JsonObject.create().put("n", n);
  }

  @Test
  void collectionsKeepKeysApartAndCanBeScanned() {
    Collection first = create("first");
    final Collection second = create("second");
    assertThrows(CollectionExistsException.class, () -> create("first"));
    assertThrows(ScopeNotFoundException.class, () -> bucket.collections().dropScope("absent"));
    IntStream.range(100, 300).forEach(n -> first.insert("k" + n, holding(n)));
    second.insert("k100", holding(0).put("padding", "hops ".repeat(1000)));
    second.mutateIn("k100", List.of(MutateInSpec.upsert("tag", 7).xattr()));

    List<Integer> scanned =
        first
            .scan(ScanType.prefixScan("k1"))
            .map(item -> item.contentAsObject().getInt("n"))
            .sorted()
            .toList();
    assertEquals(IntStream.range(100, 200).boxed().toList(), scanned);
    List<LookupInSpec> specs = List.of(LookupInSpec.get("n"), LookupInSpec.get("tag").xattr());
    assertEquals(7, second.lookupIn("k100", specs).contentAs(1, Integer.class));
    assertFalse(first.lookupIn("k100", specs).exists(1));
    assertFalse(bucket.defaultCollection().exists("k100").exists());
  }

  @Test
  void usersAreManaged() {
    create("theirs");
    Role role = new Role("data_reader", "shop", "s", "theirs");
    cluster.users().upsertUser(new User("app").password("secret").roles(role));
    assertEquals(Set.of(role), cluster.users().getUser(AuthDomain.LOCAL, "app").user().roles());
    cluster.users().dropUser("app");
    assertThrows(UserNotFoundException.class, () -> cluster.users().dropUser("app"));
  }

  @Test
  void transactionsCommitWholeOrNotAtAll() {
    Collection orders = create("orders");
    Collection stock = create("stock");
    stock.insert("porter", holding(5));
    stock.insert("offer", holding(1));
    cluster
        .transactions()
        .run(
            attempt -> {
              attempt.insert(orders, "first", holding(2));
              add(attempt, stock, "porter", -2);
              attempt.remove(attempt.get(stock, "offer"));
              assertFalse(orders.exists("first").exists());
            });
    assertThrows(
        TransactionFailedException.class,
        () ->
            cluster
                .transactions()
                .run(
                    attempt -> {
                      attempt.insert(orders, "second", holding(9));
                      add(attempt, stock, "porter", -9);
                      throw new IllegalStateException("out of stock");
                    }));

    assertEquals(holding(2), orders.get("first").contentAsObject());
    assertEquals(holding(3), stock.get("porter").contentAsObject());
    assertFalse(stock.exists("offer").exists() || orders.exists("second").exists());
  }

  private static void add(TransactionAttemptContext attempt, Collection in, String key, int more) {
    TransactionGetResult found = attempt.get(in, key);
    attempt.replace(found, holding(found.contentAsObject().getInt("n") + more));
  }

  /**
   * The count of entries also keeps a body from ever coming back, which this SDK would take for no
   * change at all. See "Transactions" in docs/collections.md.
   */
  private static JsonObject account(int balance, int entries) {
    return JsonObject.create().put("balance", balance).put("entries", entries);
  }

  private static void book(TransactionAttemptContext attempt, Collection in, int owner, int more) {
    TransactionGetResult found = attempt.get(in, "account" + owner);
    JsonObject before = found.contentAsObject();
    attempt.replace(found, account(before.getInt("balance") + more, before.getInt("entries") + 1));
  }

  private static void transfer(Collection accounts, Random random) {
    int from = random.nextInt(ACCOUNTS - 1);
    int to = random.nextInt(from + 1, ACCOUNTS);
    int amount = random.nextInt(1, 20);
    cluster
        .transactions()
        .run(
            attempt -> {
              book(attempt, accounts, from, -amount);
              book(attempt, accounts, to, amount);
            });
  }

  private static void awaitMore(AtomicInteger commits) throws InterruptedException {
    int wanted = commits.get() + 30;
    Instant end = Instant.now().plus(PATIENCE.multipliedBy(2));
    while (commits.get() < wanted) {
      assertTrue(Instant.now().isBefore(end), "transfers have stopped");
      Thread.sleep(10);
    }
  }

  @Test
  void concurrentTransfersKeepTheirSumAcrossKills() throws Exception {
    Collection accounts = create("accounts");
    IntStream.range(0, ACCOUNTS)
        .forEach(n -> accounts.insert("account" + n, account(OPENING_BALANCE, 0)));
    AtomicBoolean isOver = new AtomicBoolean();
    AtomicInteger commits = new AtomicInteger();
    AtomicInteger failures = new AtomicInteger();
    ExecutorService pool = Executors.newCachedThreadPool();
    List<Future<?>> clients = new ArrayList<>();
    for (int seed = 0; seed < 4; seed++) {
      Random random = new Random(seed);
      clients.add(
          pool.submit(
              () -> {
                while (!isOver.get()) {
                  try {
                    transfer(accounts, random);
                    commits.incrementAndGet();
                  } catch (TransactionFailedException interrupted) {
                    // It may have committed or not, and the sum must hold either way.
                    failures.incrementAndGet();
                  }
                }
              }));
    }
    try {
      for (int kill = 0; kill < 3; kill++) {
        awaitMore(commits);
        server.stop(true);
        server.start();
      }
      awaitMore(commits);
    } finally {
      isOver.set(true);
      pool.shutdown();
    }
    for (Future<?> client : clients) {
      client.get();
    }

    List<JsonObject> all = readAll(accounts);
    assertEquals(ACCOUNTS * OPENING_BALANCE, total(all, "balance"));
    int entries = total(all, "entries");
    assertEquals(0, entries % 2, "half of a transfer is missing");
    assertTrue(entries / 2 >= commits.get(), "a committed transfer is missing");
    assertTrue(entries / 2 <= commits.get() + failures.get(), "a transfer was made twice");
  }

  /** Only a transaction sees a commit whose documents are still staged. */
  private static List<JsonObject> readAll(Collection accounts) {
    AtomicReference<List<JsonObject>> all = new AtomicReference<>();
    cluster
        .transactions()
        .run(
            attempt ->
                all.set(
                    IntStream.range(0, ACCOUNTS)
                        .mapToObj(n -> attempt.get(accounts, "account" + n).contentAsObject())
                        .toList()),
            transactionOptions().timeout(PATIENCE));
    return all.get();
  }

  private static int total(List<JsonObject> accounts, String member) {
    return accounts.stream().mapToInt(account -> account.getInt(member)).sum();
  }
}
