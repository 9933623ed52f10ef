import { formatMoney, type Overview } from '../contract';
import { Card, Time } from '../parts';

export function Credits({ credits, unit }: Pick<Overview, 'credits' | 'unit'>) {
  if (!credits) return null;
  return (
    <Card title="Credits">
      <div>
        <p class="amount">{formatMoney(credits.balance, unit)}</p>
        <p class="dimmed">They pay for calls once the month's budget is spent.</p>
      </div>
      {credits.ending.map(({ left, until }, at) => (
        <p key={at}>
          {formatMoney(left, unit)} will expire on <Time at={until} />.
        </p>
      ))}
    </Card>
  );
}
