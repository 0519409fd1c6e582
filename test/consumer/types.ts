// Compiled, never run. Each `@ts-expect-error` fails the build if its line compiles.
import { Ctx, Payload } from '@nestjs/microservices';
import {
  defineView,
  InjectSource,
  OnChange,
  Source,
  type Change,
  type ChangeBatch,
  type ChangeEvent,
  type ChangeOf,
  type Insert,
  type Ringside,
  type RingsideClient,
  type RingsideContext,
  type RowOf,
  type SubscribeOptions,
  type SubscriptionService,
} from 'nestjs-ringside';
import type { RingsideTesting } from 'nestjs-ringside/testing';
import { clicks, orders } from './orders.js';

type Order = RowOf<typeof orders>;
const is = <T>(value: T): T => value;

const revenue = defineView('revenue', {
  sql: 'SELECT note, count(*) AS n FROM orders GROUP BY note',
  columns: { note: 'text?', n: 'int' },
});

export class ViewHandlers {
  @OnChange(revenue, { where: { n: { gt: 1 } } })
  typed({ row }: Change<RowOf<typeof revenue>>): unknown {
    return is<{ note: string | null; n: number }>(row);
  }

  // @ts-expect-error: a view's rows are not its source's.
  @OnChange(revenue)
  mistyped(change: Change<Order>): unknown {
    return change;
  }

  @OnChange(defineView('untyped', { sql: 'SELECT 1 AS one' }))
  untyped({ row }: Change): unknown {
    return row.one;
  }

  async read(ringside: Ringside): Promise<void> {
    // @ts-expect-error: a view cannot be written to.
    ringside.source(revenue);
    for await (const batch of ringside.sink('out', { columns: { n: 'int' } }).subscribe())
      is<number>(batch.numRows);
  }
}

export class Handlers {
  constructor(@InjectSource(orders) readonly source: Source<typeof orders>) {}

  @OnChange(orders, { events: ['insert'] })
  narrowed(change: Insert<Order>): unknown {
    return is<{ id: number; total: string; note: string | null; at: number; lines: string[] | null }>(
      change.row,
    );
  }

  @OnChange(orders)
  @OnChange(clicks)
  stacked(@Ctx() context: RingsideContext, @Payload() change: Change<Order | RowOf<typeof clicks>>): unknown {
    return [context, change];
  }

  @OnChange(orders, { events: ['insert', 'watermark'] })
  signals(event: ChangeEvent<Order>): unknown {
    return event;
  }

  @OnChange([orders, clicks], { concurrency: 2 })
  merged(change: ChangeOf<[typeof orders, typeof clicks]>): unknown {
    return change.topic === 'clicks' ? change.row.page : change.row.id;
  }

  @OnChange(orders, { batch: true, onError: (_error, batch) => batch?.rows()[0].id })
  batched(batch: ChangeBatch<Order>): unknown {
    return [...batch].map(({ row }) => row.id);
  }

  // @ts-expect-error another topic's rows
  @OnChange(clicks)
  otherTopic(change: Change<Order>): unknown {
    return change;
  }

  // @ts-expect-error a row is not a change
  @OnChange(orders)
  bareRow(row: Order): unknown {
    return row;
  }

  // @ts-expect-error a batch needs `batch: true`
  @OnChange(orders)
  notBatched(batch: ChangeBatch<Order>): unknown {
    return batch;
  }

  // @ts-expect-error a watermark is not a change
  @OnChange(orders, { events: ['watermark'] })
  unexpectedSignal(change: Change<Order>): unknown {
    return change;
  }
}

export async function use(
  source: Source<typeof orders>,
  stream: Source<typeof clicks>,
  subs: SubscriptionService,
  client: RingsideClient,
  testing: RingsideTesting,
): Promise<void> {
  await source.push({ id: 1, total: 5n, at: '2024-01-01' });
  await source.pushColumns({ id: new Int32Array(0), total: [], at: new Float64Array(0) });
  await source.delete({ id: 1 });
  // @ts-expect-error a missing column
  await source.push({ id: 1, total: '1' });
  // @ts-expect-error a wrong JSON type
  await source.push({ id: 1, total: '1', at: 0, lines: [1] });
  // @ts-expect-error an append-only source has no key
  await stream.delete({ page: 'a' });
  // @ts-expect-error an unknown option
  subs.subscribe(orders, { batch: true, bufferSze: 1 });
  // @ts-expect-error a wrong type
  client.emit(orders, { id: '1', total: '1', at: 0 });

  for await (const change of subs.subscribe(orders)) is<string>(change.row.total);
  subs.onChange(orders, (batch) => is<number>(batch.column('id')[0]), {
    batch: true,
    onError: (error) => error.message,
  });
  subs.onChange([orders, clicks], (change) =>
    change.topic === 'clicks' ? is<string>(change.row.page) : is<number>(change.row.id),
  );
  subs.onChange(orders, (batch) => is<Order[]>(batch.rows()), {
    batch: { maxSize: 10 },
    where: { total: { gt: 5 }, note: null, at: { lt: new Date() } },
    retry: { attempts: 2 },
  });
  subs.subscribe(orders, { where: (row) => row.id > 1 });
  // @ts-expect-error an unknown column
  subs.subscribe(orders, { where: { totl: 5 } });
  // @ts-expect-error a channel makes no calls
  subs.subscribe(orders, { concurrency: 2 });
  const stored: SubscribeOptions = { bufferSize: 5 };
  is<number | undefined>(subs.subscribe(orders, stored).poll()?.row.id);
  is<number>(testing.collect(orders)[0].row.id);
  subs.onChange('by name', (change) => is<unknown>(change.row.anything));
  subs.observe(orders, { events: ['lagged'] }).subscribe((event) => is<number>(event.missed));
  client.send(orders).subscribe((change) => is<number>(change.row.id));
  is<Order[]>((await subs.snapshot(orders)).rows);
}
