// What the command line and the console say about credits and refunds.

import type { CallView, CreditChange } from '../schemas/index.js';
import { formatMoney } from '../wording.js';

/** Where a refund of the call goes: a phrase for each source that paid for it. */
export function refundParts({ credited, due }: Pick<CallView, 'credited' | 'due'>, unit?: string) {
  const parts = [
    [due, "to the budget of the call's month, and off what is due"],
    [credited, 'to the credits that paid'],
  ] as const;
  return parts
    .filter(([amount]) => amount !== '0')
    .map(([amount, place]) => `${formatMoney(amount, unit)} ${place}`);
}

export function describeRefund(call: CallView & { changed: boolean }, unit: string): string {
  if (call.changed) return `Refunded ${refundParts(call, unit).join('; ')}.`;
  return `Nothing changed: the call ${call.cost === '0' ? 'cost nothing' : 'was refunded before'}.`;
}

const balanceOf = ({ balance }: CreditChange, unit: string): string =>
  `The balance is ${formatMoney(balance, unit)}.`;

export function describeAddition(credit: CreditChange, unit: string): string {
  const done = credit.changed
    ? `Added ${formatMoney(credit.amount, unit)}.`
    : 'Nothing changed: credits with this id were added before.';
  return `${done} ${balanceOf(credit, unit)}`;
}

export function describeVoiding(credit: CreditChange, unit: string): string {
  const done = credit.changed
    ? `Voided ${formatMoney(credit.voided, unit)}.`
    : 'Nothing changed: these credits had ended already.';
  return `${done} ${balanceOf(credit, unit)}`;
}
