import type { IncomingHttpHeaders } from 'node:http';
import { listOf, preview, type Rule } from '../../data/src/index.js';

export type OriginTest = (origin: string) => boolean;

function parseUrl(text: string): URL | undefined {
  return URL.canParse(text) ? new URL(text) : undefined;
}

const oneOrigin: Rule<string> = (value, refuse) => {
  const url = typeof value === 'string' ? parseUrl(value) : undefined;
  const isBare = url?.host && ['', '/'].includes(url.pathname) && !url.host.includes('*');
  return isBare
    ? `${url.protocol}//${url.host}`
    : refuse(`must list origins such as "https://app.example.com", not ${preview(value)}.`);
};

export const origins: Rule<OriginTest> = (value, refuse) => {
  if (value === '*') return () => true;
  if (typeof value === 'function') return (origin) => (value as (origin: string) => unknown)(origin) === true;
  const allowed = listOf(oneOrigin)(value, refuse);
  return (origin) => allowed.includes(origin);
};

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
