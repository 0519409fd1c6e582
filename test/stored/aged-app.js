// The app whose data v1-aged.json.br holds, as its last deploy left it. Neither may change.
import { defineSource } from 'nestjs-ringside';
import { SETTINGS as FRESH } from './app.js';

export const SETTINGS = { ...FRESH, prefix: 'aged', maxBytes: 65_536 };

export const sources = [
  defineSource('sales', { columns: { id: 'int' } }),
  defineSource('shelves', { columns: { id: 'int' }, key: ['id'] }),
];

/** An earlier deploy had no `note`, and other conditions in `large` and `low`. */
export const SQL = `
  CREATE SOURCE stock (id INT PRIMARY KEY, note TEXT NOT NULL DEFAULT 'none', n INT NOT NULL);
  CREATE VIEW held AS SELECT sum(n) FROM stock;
  CREATE VIEW sold AS SELECT count(*) FROM sales;
  CREATE VIEW large AS SELECT count(*) FROM sales WHERE id > 1;
  CREATE VIEW low AS SELECT id FROM stock WHERE n < 25;
  CREATE VIEW net AS SELECT sum - count AS n FROM held, sold;`;

/** The last deploy left it out. */
export const UNLISTED_SQL = 'CREATE VIEW unlisted AS SELECT sum(id) FROM sales;';

/** Where groups began that have had no change since. */
export const STARTS = {
  earliest: 'earliest',
  snapshot: 'snapshot',
  timed: { timestamp: 1 },
  begun: 'snapshot',
};
