import { readEnd, readRange } from '../../src/cli/admin/toolkit/times.js';
import { pastTime } from '../../src/contract/schemas/index.js';
import { formatDuration } from '../../src/contract/wording.js';

// In this machine's zone, as the commands read times in the process's own.
const local = (time) => new Date(time.length === 10 ? `${time}T00:00` : time).toISOString();
const WEDNESDAY = new Date('2027-01-06T15:30');

test.each([
  ['friday', '2027-01-09'],
  [' Fri ', '2027-01-09'],
  ['wednesday', '2027-01-07'],
  ['tues', '2027-01-13'],
  ['tomorrow', '2027-01-08'],
  ['2027-01-31', '2027-02-01'],
  ['this month', '2027-02-01'],
  ['2027-01-31 17:00', '2027-01-31T17:00'],
  ['2027-01-31T17:00+05:30', '2027-01-31T11:30Z'],
  ['2027-01-31 17:00:05 UTC', '2027-01-31T17:00:05Z'],
  ['14 days', '2027-01-20T15:30'],
])('--until %j ends at %s', (written, end) => {
  expect(readEnd(written, WEDNESDAY)).toBe(local(end));
});

test.each([
  ['yesterday', '2027-01-05', '2027-01-06'],
  ['friday', '2027-01-01', '2027-01-02'],
  ['last-week', '2026-12-28', '2027-01-04'],
  ['Last Month', '2026-12-01', '2027-01-01'],
  ['2024-02', '2024-02-01', '2024-03-01'],
  ['2024-02-29', '2024-02-29', '2024-03-01'],
])('--during %j runs from %s to %s', (during, from, to) => {
  expect(readRange({ during }, WEDNESDAY)).toEqual({ from: local(from), to: local(to) });
});

test('--from and --to take ages, and a day as its start', () => {
  expect(readRange({ from: 'yesterday', to: '2h ago' }, WEDNESDAY)).toEqual({
    from: local('2027-01-05'),
    to: local('2027-01-06T13:30'),
  });
});

test.each([
  [{ from: '03/04/2027' }, 'Write 2027-04-03 or 2027-03-04.'],
  [{ during: '31.01.27' }, 'Write 2027-01-31.'],
  [{ from: '2027-02-30' }, '--from: expected a date'],
  [{ from: '2027-02-30T10:00' }, '--from: expected a date'],
  [{ to: '2027-01-01T25:00' }, '--to: expected a date'],
  [{ from: '7' }, '--from: expected a date'],
  [{ from: '' }, '--from: expected a date'],
  [{ from: '9999y' }, '--from: expected a date'],
  [{ from: '6M' }, '6M could mean minutes or months'],
  [{ during: '2h' }, '--during: expected today'],
  [{ from: 'yesterday', to: 'yesterday' }, 'use --during'],
])('%j is refused', (options, message) => {
  expect(() => readRange(options, WEDNESDAY)).toThrow(message);
});

test.each([
  ['2027-01-31', '2027-01-31T00:00:00.000Z'],
  ['2027-01-31t09:00', '2027-01-31T09:00:00.000Z'],
  ['2027-01-31T09:00:01.25 01:00', '2027-01-31T08:00:01.250Z'],
  ['2027-01-31T09:00-05:30', '2027-01-31T14:30:00.000Z'],
  ['2027-02-30', undefined],
  ['2027-01-31T09:00+25:00', undefined],
  ['1969-12-31', undefined],
  ['today', undefined],
])('the API reads %j as %s', (written, time) => {
  expect(pastTime.safeParse(written).data?.toISOString()).toBe(time);
});

test.each([
  [0, '0s', '0 s'],
  [1, '1s', '1 s'],
  [59_001, '1m', '1 min'],
  [61_000, '1m 1s', '1 min 1 s'],
  [3_600_001, '1h 1m', '1 h 1 min'],
  [86_399_000, '1d', '1 day'],
  [90_000_000, '1d 1h', '1 day 1 h'],
  [950_400_000, '11d', '11 days'],
])('a wait of %i ms is shown as %s, or %s', (milliseconds, short, long) => {
  expect(formatDuration(milliseconds, 'short')).toBe(short);
  expect(formatDuration(milliseconds, 'long')).toBe(long);
});
