import type { IncomingHttpHeaders } from 'node:http';

function parseUrl(text: string): URL | undefined {
  return URL.canParse(text) ? new URL(text) : undefined;
}

/**
 * The origin of the page that made a request, if that is not the server's own. The scheme is not compared, since TLS
 * often ends at a proxy. Only browsers send the header, and only they carry a user's cookies to another site.
 */
export function foreignOrigin(headers: IncomingHttpHeaders): string | undefined {
  const { origin, host = headers[':authority'] } = headers;
  if (origin === undefined) return undefined;
  const page = parseUrl(origin);
  return page && page.host === parseUrl(`${page.protocol}//${String(host)}`)?.host ? undefined : origin;
}
