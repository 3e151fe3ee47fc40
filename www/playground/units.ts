const whole = new Intl.NumberFormat('en-US');
const rounded = new Intl.NumberFormat('en-US', { maximumFractionDigits: 2 });
const rough = new Intl.NumberFormat('en-US', { maximumSignificantDigits: 3 });
const short = new Intl.NumberFormat('en-US', { notation: 'compact', maximumSignificantDigits: 3 });

export const number = (value: number): string => (Math.abs(value) < 1 ? rough : rounded).format(value);

/** 20K, 1.2M. */
export const compact = (value: number): string => short.format(value);

export const counted = (count: number, one: string, many = `${one}s`): string =>
  `${whole.format(count)} ${count === 1 ? one : many}`;

export function bytes(size: number): string {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(size, 1)) / 3));
  return `${rough.format(size / 1000 ** power)} ${['B', 'kB', 'MB', 'GB', 'TB'][power]}`;
}

export const duration = (milliseconds: number): string =>
  milliseconds < 1000
    ? `${rough.format(Math.round(milliseconds * 10) / 10)} ms`
    : `${rough.format(milliseconds / 1000)} s`;
