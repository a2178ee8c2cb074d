//! A Compose project of Node, PostgreSQL and Redis.

use glac_testkit::user::User;
use glac_testkit::{
    Cube, Method, SendRequest, Server, TestImage, eventually, json, patience, slowness,
};

/// Each POST is counted in both stores, and each answer has both counts.
const WEB: &str = r#"
const run = require("util").promisify(require("child_process").execFile);
const sql = (text) => run("/usr/lib/postgresql/15/bin/psql", ["-qAt", "-c", text]).then((it) => it.stdout.trim());
const redis = (line) => new Promise((resolve, reject) => {
  const socket = require("net").connect(6379, process.env.REDIS_HOST).on("error", reject);
  socket.once("data", (data) => { socket.end(); resolve(String(data).slice(1).trim()); }).write(line + "\r\n");
});
require("http").createServer((request, response) => {
  const more = Number(request.method == "POST");
  const rows = sql(`CREATE TABLE IF NOT EXISTS visits (n int); INSERT INTO visits VALUES (${more});
    SELECT sum(n), current_setting('cluster_name') FROM visits`);
  Promise.all([rows, redis(`INCRBY visits ${more}`)])
    .then((counts) => response.end(counts.join("|")), (error) => response.writeHead(500).end(String(error)));
}).listen(3000, () => console.log("the shop is open"));
"#;

const PROJECT: &str = r#"
name: shop
x-service: &service
  image: services
  # Longer than a store is silent in the middle of a query, even on a busy machine.
  x-glac: {scale: {sleep_after_seconds: "${PATIENCE}"}}
services:
  web:
    <<: *service
    command: [node, -e, "${WEB}"]
    ports: ["8080:3000"]
    environment: {PGHOST: shop_db, PGUSER: postgres, REDIS_HOST: cache}
    depends_on: [shop_db, cache]
  shop_db:
    <<: *service
    user: postgres
    entrypoint: /usr/lib/postgresql/15/bin/postgres -D /data/pg
    command: -h * -k /tmp -B 256 -c cluster_name=${EDITION:-first}
    expose: [5432]
    healthcheck:
      test: grep -q ^ready /data/pg/postmaster.pid
    volumes: [data:/data]
    stop_signal: SIGINT
  cache:
    <<: *service
    command: redis-server --protected-mode no --save ""
    expose: [6379]
    mem_limit: 128m
volumes:
  data:
"#;

/// Makes a layer with an empty cluster, which is far quicker to do here than under emulation.
const CLUSTER: &str = "mkdir root; cd root; tar -xf ../services.tar; mkdir -p bin dev etc data
    cp /bin/busybox bin/sh; touch dev/null; chown 70:70 data dev/null
    printf 'root:x:0:0::/:/bin/sh\\npostgres:x:70:70::/:/bin/sh\\n' >etc/passwd
    chroot --userspec=70:70 . /usr/lib/postgresql/15/bin/initdb -N --no-locale --wal-segsize=1 /data/pg
    echo host all all all trust >>data/pg/pg_hba.conf
    tar --numeric-owner -cf ../cluster.tar etc/passwd data";

fn import_image(user: &User) {
    let services = glac_testkit::installed("services.tar");
    user.ok(&format!("ln -s {services:?} .; {CLUSTER}; rm -r ../root"));
    let cluster = std::fs::read(user.home.path().join("cluster.tar")).unwrap();
    TestImage::services().raw_layer(&cluster).import(user.server, "services");
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn a_project_serves_sleeps_wakes_and_keeps_its_data_through_a_redeploy() {
    let user = User::of(Server::shared());
    import_image(&user);
    let cubes =
        ["web", "shop-db", "cache"].map(|name| Cube { server: user.server, name: name.into() });
    let visit = |method| {
        let reply = cubes[0].request(method, "/").timeout(patience()).reply();
        assert_eq!(reply.status, 200, "{}", reply.text());
        reply.text()
    };
    let versions = || cubes.each_ref().map(|cube| cube.get("")["version"].clone());
    user.write("compose.yaml", PROJECT);
    let (seconds, web) = (15 * slowness(), WEB.replace('\'', r"\'"));
    user.write(".env", format!("PATIENCE={seconds}\nWEB='{web}'"));

    let shown = user.ok("glac compose up");
    assert!(
        shown.contains("http://web--default.") && shown.contains("shop-db.internal:5432"),
        "{shown}"
    );
    assert_eq!(visit(Method::POST), "1|first|1");
    let mut logs = user.start("exec glac compose logs -f web cache");
    logs.shows("web   | the shop is open");

    eventually("every service is asleep", || {
        let apps = user.json("glac compose ps --json")["apps"].take();
        let instances =
            Vec::from_iter(apps.as_array().unwrap().iter().map(|it| it["instances"].clone()));
        instances == vec![json!({"starting": 0, "running": 0, "sleeping": 1}); 3]
    });
    assert_eq!(visit(Method::POST), "2|first|2");

    user.ok("EDITION=second glac compose up");
    assert_eq!(versions(), [1, 2, 1]);
    assert_eq!(visit(Method::GET), "2|second|2");
    logs.shows("web   | GET /");

    let said = user.run("glac compose down -v").expect(0).stderr;
    let deleted = Vec::from_iter(said.lines().map(|line| line.rsplit(' ').next().unwrap()));
    assert_eq!(deleted, ["web", "shop-db", "cache", "shop-data"]);
    assert_eq!(logs.end().expect(0).stdout.matches("| POST /").count(), 2);
    assert_eq!(user.ok("glac compose ps -q"), "");
    user.fails("glac drives get shop-data", 1, "shop-data");
}
