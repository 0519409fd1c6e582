import type { IncomingMessage } from 'node:http';
import { Controller, Param, UseGuards, type Type } from '@nestjs/common';
import { RingsideGateway, RingsideSse, type GatewayAccess, type Grant } from 'nestjs-ringside/gateway';
import type { Clients } from '../config/config.js';
import { admits, bearerOf, tokenGuard } from './access.js';

export const LIVE_PATH = '/live';

/** An EventSource cannot set a header. */
function tokenOf(request: IncomingMessage): unknown {
  return bearerOf(request) ?? new URLSearchParams(request.url?.replace(/^[^?]*/, '')).get('token');
}

/** The gateway has yet to be decorated, which takes a package that `check` can do without. */
export function clientClasses({ field, tokens, topics }: Clients): { gateway: Type; controller: Type } {
  const grantOf = (topic: string): Grant | false => topics.get(topic)?.made ?? false;

  return field.delegate(['topics', 'token'], (options) => {
    class LiveGateway extends RingsideGateway {
      constructor() {
        super(options);
      }

      authorize({ topic, credentials, request }: GatewayAccess): Grant | false {
        return admits(tokens, credentials ?? bearerOf(request)) && grantOf(topic);
      }
    }
    // Its constructor is what checks the options.
    new LiveGateway();

    @Controller(LIVE_PATH)
    @UseGuards(tokenGuard(tokens, tokenOf))
    class LiveController {
      @RingsideSse(':topic', undefined, field.rest(['topics', 'token', 'origins']))
      stream(@Param('topic') topic: string): Grant | false {
        return grantOf(topic);
      }
    }
    return { gateway: LiveGateway, controller: LiveController };
  });
}
