import { redisStreams } from 'nestjs-ringside/redis';
import { startApp } from './plain-app.js';

// It closes nothing, as an app whose boot has failed cannot.
for (const url of process.argv.slice(2)) {
  const sql = 'CREATE SOURCE s (n INT); CREATE VIEW v AS SELECT count(*) FROM s';
  const connectTimeout = url === process.argv[2] ? 200 : 20_000;
  await startApp({ sql, cluster: redisStreams({ url, connectTimeout }) }).catch((error) =>
    console.log(error),
  );
}
