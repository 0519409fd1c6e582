import type { IncomingMessage } from 'node:http';
import { ApolloDriver } from '@nestjs/apollo';
import { Controller, Injectable, Req, UseGuards, type ExecutionContext } from '@nestjs/common';
import {
  Args,
  Context,
  Field,
  GraphQLModule,
  ObjectType,
  Query,
  Resolver,
  Subscription,
} from '@nestjs/graphql';
import { WsAdapter } from '@nestjs/platform-ws';
import { WebSocketGateway } from '@nestjs/websockets';
import { createClient } from 'graphql-ws';
import { defineSource, RingsideModule } from 'nestjs-ringside';
import { connect } from 'nestjs-ringside/client';
import {
  RemoteSubscriptions,
  RingsideGateway,
  RingsideSse,
  type GatewayAccess,
  type Grant,
} from 'nestjs-ringside/gateway';
import { WebSocket } from 'ws';
import { create, defer, eventually, expect, listen } from '../rig.js';

const orders = defineSource('orders', { columns: { id: 'int', tenant: 'text', total: 'int' }, key: ['id'] });
const rowsOfTwoTenants = [
  { id: 1, tenant: 'a', total: 10 },
  { id: 2, tenant: 'b', total: 20 },
];
const user = { id: 7, tenant: 'a', expiresAt: Date.now() + 3_600_000 };
type User = typeof user;
type SessionRequest = IncomingMessage & { user: User };

const tokens = ['first', 'second'];
@Injectable()
class AuthService {
  async verify(token: unknown): Promise<User> {
    if (!tokens.includes(token as string)) throw new Error('The token is not valid.');
    return user;
  }
}

@Injectable()
class SessionGuard {
  canActivate(context: ExecutionContext) {
    context.switchToHttp().getRequest<SessionRequest>().user = user;
    return true;
  }
}

example('class LiveGateway', { "'https://app.example.com'": 'http://127.0.0.1:1' });
example('class LiveController');
const { app, ringside } = await create({
  imports: [RingsideModule.forRoot({ sources: [orders] })],
  controllers: [LiveController],
  providers: [LiveGateway, AuthService, RemoteSubscriptions],
});
const host = await listen(app.useWebSocketAdapter(new WsAdapter(app)));
await ringside.source(orders).push(rowsOfTwoTenants);

const gateway = app.get(LiveGateway);
const sockets: object[] = [];
const authorize = gateway.authorize.bind(gateway);
gateway.authorize = (access) => (sockets.push(access.client as object), authorize(access));
async function follow(credentials: string) {
  const client = connect(`ws://${host}/live`, { credentials });
  defer(() => client.close());
  const live = client.live('orders');
  await eventually(() => expect(live.state).not.toBe('connecting'));
  return live;
}
const [first, second, stranger] = [await follow('first'), await follow('second'), await follow('other')];
expect(first.rows).toEqual([{ id: 1, total: 10 }]);
expect(stranger.error?.code).toBe('UNKNOWN_TOPIC');

/** Node 20 has no EventSource. This is the part of one that the example uses. */
class EventSource {
  onmessage = (event: { data: string }) => {};

  constructor(path: string) {
    this.read(path).catch(() => undefined);
  }

  private async read(path: string) {
    let text = '';
    for await (const part of (await fetch(`http://${host}${path}`)).body!) {
      const lines = (text + Buffer.from(part)).split('\n');
      text = lines.pop()!;
      for (const line of lines) if (line.startsWith('data: ')) this.onmessage({ data: line.slice(6) });
    }
  }
}
example('new EventSource');
await eventually(() => expect([...rows.values()]).toEqual([rowsOfTwoTenants[0]]));
await ringside.source(orders).delete({ id: 1 });
await eventually(() => expect(rows.size).toBe(0));

const [socket, token, id, remote] = [sockets[0], 'second', user.id, app.get(RemoteSubscriptions)];
const counts = example('gateway.revoke');
expect(counts).toEqual([1, 1, 1]);
await eventually(() => expect([first.error?.code, second.error?.code]).toEqual(['REVOKED', 'REVOKED']));

@ObjectType()
class OrderEvent {
  @Field() type!: string;
  @Field({ nullable: true }) key?: string;
}

@Resolver()
class Orders {
  constructor(private readonly remote: RemoteSubscriptions) {}

  /** A schema needs a query. */
  @Query(() => Boolean)
  isUp() {
    return true;
  }

  _ = example('@Subscription(');
}
const schema = { autoSchemaFile: true, graphiql: false, subscriptions: { 'graphql-ws': true } };
const graphql = await create({
  imports: [
    RingsideModule.forRoot({ sources: [orders] }),
    GraphQLModule.forRoot({ driver: ApolloDriver, ...schema, context: () => ({ user }) }),
  ],
  providers: [Orders, RemoteSubscriptions],
});
const client = createClient({ url: `ws://${await listen(graphql.app)}/graphql`, webSocketImpl: WebSocket });
defer(() => client.dispose());
await graphql.ringside.source(orders).push(rowsOfTwoTenants);
const events: unknown[] = [];
for await (const { data } of client.iterate({ query: 'subscription { orders { type key } }' }))
  if (events.push(data?.orders) === 3) break;
expect(events).toEqual([
  { type: 'reset', key: null },
  { type: 'snapshot', key: '1' },
  { type: 'ready', key: null },
]);
