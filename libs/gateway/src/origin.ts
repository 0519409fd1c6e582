import { listOf, preview, type Rule } from '../../data/src/index.js';

export type OriginTest = (origin: string) => boolean;

const oneOrigin: Rule<string> = (value, refuse) => {
  const url = typeof value === 'string' && URL.canParse(value) ? new URL(value) : undefined;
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
