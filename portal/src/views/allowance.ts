import { describeLimit, type LimitUseView } from '../contract';

/** A limit in a customer's words, such as "15 calls per minute for each member". */
export function describeAllowance(limit: LimitUseView): string {
  const noun = limit.limit === 1 ? 'call' : 'calls';
  return describeLimit(limit)
    .replace(', per member', ' for each member')
    .replace(/^([\d,]+) per /, `$1 ${noun} per `)
    .replace(' concurrent', ` ${noun} at once`);
}
