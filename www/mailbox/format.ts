// Dates, sizes and names as the views write them, in the visitor's locale.

const time = new Intl.DateTimeFormat(undefined, { timeStyle: 'short' });
const day = new Intl.DateTimeFormat(undefined, { month: 'short', day: 'numeric' });
const full = new Intl.DateTimeFormat(undefined, { dateStyle: 'medium', timeStyle: 'short' });

export const shortDate = (date: Date): string =>
  (date.toDateString() === new Date().toDateString() ? time : day).format(date);

export const fullDate = (date: Date): string => full.format(date);

export function fileSize(bytes: number): string {
  const [unit, size] = bytes < 1e6 ? ['kilobyte', Math.ceil(bytes / 100) / 10] : ['megabyte', bytes / 1e6];
  return size.toLocaleString(undefined, { style: 'unit', unit, maximumFractionDigits: 1 });
}

export const subjectOf = ({ subject }: { subject: string }): string => subject.trim() || '(no subject)';

export const counted = (count: number, one: string, many = `${one}s`): string => `${count} ${count === 1 ? one : many}`;
