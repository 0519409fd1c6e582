import { STATUS_CODES } from 'node:http';
import { PARAMETERS } from './query.js';
import { ROUTES, type Route } from './routes.js';
import { FAILURE, text, type Schema } from './schemas.js';

const TAG = 'Ringside';

function contentOf(schema: Schema, type = 'application/json'): object {
  return { content: { [type.split(';')[0]]: { schema } } };
}

function parametersOf({ path, query = [] }: Route): object[] {
  return [
    ...(path.includes(':name') ? [{ name: 'name', in: 'path', required: true, schema: text }] : []),
    ...query.map((name) => ({ name, in: 'query', required: false, ...PARAMETERS[name] })),
  ];
}

function responsesOf({ statuses = [200], gives, contentType }: Route): object {
  const answers = statuses.map(
    (status) =>
      [status, { description: STATUS_CODES[status], ...(gives && contentOf(gives, contentType)) }] as const,
  );
  return {
    ...Object.fromEntries(answers),
    default: { description: 'A refusal or a failure', ...contentOf(FAILURE) },
  };
}

export function documentOf(base: string): object {
  const paths: Record<string, Record<string, object>> = {};
  for (const route of ROUTES) {
    (paths[`/${route.path.replace(':name', '{name}')}`] ??= {})[route.method] = {
      operationId: route.id,
      summary: route.summary,
      tags: [TAG],
      parameters: parametersOf(route),
      ...(route.takes && { requestBody: { required: true, ...contentOf(route.takes) } }),
      responses: responsesOf(route),
    };
  }
  const info = { title: 'Ringside management', version: '1' };
  return { openapi: '3.0.3', info, servers: [{ url: base || '/' }], paths };
}

/** Sets what the decorators of @nestjs/swagger would, so that an app's own document has the route. */
export function describeToSwagger(route: Route, controller: object, handler: object): void {
  Reflect.defineMetadata('swagger/apiUseTags', [TAG], controller);
  // They are copied, since the app may edit its document. A body needs a `type` even where it has a schema.
  const body = { in: 'body', required: true, type: String, schema: structuredClone(route.takes) };
  const metadata = {
    apiOperation: { summary: route.summary },
    apiParameters: [...structuredClone(parametersOf(route)), ...(route.takes ? [body] : [])],
    apiResponse: structuredClone(responsesOf(route)),
  };
  for (const [key, value] of Object.entries(metadata))
    Reflect.defineMetadata(`swagger/${key}`, value, handler);
}
