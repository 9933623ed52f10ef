import { Checkbox, NativeSelect, Stack, Text } from '@mantine/core';
import { useState } from 'react';
import { api } from '../../api/client';
import { DialogButton, WriteDialog, type DialogProps } from '../../components/dialog';
import { Notice } from '../../components/notice';
import { Until } from '../../components/text';
import { EndInput } from '../../components/time-input';
import {
  describeRenewal,
  layerOf,
  verdictOn,
  type AccountPatch,
  type AccountView,
  type OverrideView,
} from '../../contract';
import { OverrideTerms } from '../../limits/pool-controls';
import { useSession } from '../../session/session';
import { EraseDialog } from './erase-dialog';
import { ForgetDialog } from './leaving';

interface ActionProps {
  id: string;
  /** Undefined for an account that the gateway has not seen yet. */
  account: AccountView | undefined;
}

function update(id: string, body: AccountPatch, ifMatch: string | undefined) {
  return api.call('updateAccount', { params: { id }, body, ifMatch });
}

const subjectOf = ({ id, account }: ActionProps) => ({
  about: id,
  holder: { owner: { account: id }, view: account },
});

const keyOf = (override: OverrideView): string => `${layerOf(override)} ${override.pool}`;

interface OverridesProps {
  overrides: OverrideView[];
  dropped: string[];
  onChange: (dropped: string[]) => void;
}

/** An override that was made for an earlier plan would silently win over the new plan's limits. */
function OverridesToDrop({ overrides, dropped, onChange }: OverridesProps) {
  if (overrides.length === 0) return null;
  return (
    <Notice tone="warning" title="Its overrides win over any plan's limits" quiet>
      <Checkbox.Group aria-label="Overrides to drop" value={dropped} onChange={onChange}>
        <Stack gap={6}>
          {overrides.map((override) => (
            <Checkbox
              key={keyOf(override)}
              value={keyOf(override)}
              label={
                <>
                  Drop the override on {override.pool}: <OverrideTerms {...override} />
                </>
              }
            />
          ))}
        </Stack>
      </Checkbox.Group>
    </Notice>
  );
}

function AssignDialog({ id, account, onClose }: ActionProps & DialogProps) {
  const { plans } = useSession().gateway;
  const assigned = account?.assigned?.status === 'active' ? account.assigned : undefined;
  const [plan, setPlan] = useState(assigned?.plan ?? '');
  const [until, setUntil] = useState(assigned?.until ?? '');
  const [dropped, setDropped] = useState<string[]>([]);
  // A dormant override wakes if the new plan has its pool.
  const overrides =
    account?.overrides.filter(({ status }) => status === 'active' || status === 'dormant') ?? [];
  const fallback = account?.tokenPlan ? ` (${account.tokenPlan})` : '';
  // Choosing the permanent plan again with an end makes that same assignment temporary.
  const endsOwnPlan = until !== '' && assigned?.plan === plan && assigned.until === null;
  const beneath = endsOwnPlan ? null : account?.permanentPlan;

  function choose(chosen: string) {
    setPlan(chosen);
    // A newly chosen plan does not inherit the end date of the current one.
    if (until === assigned?.until) setUntil('');
    if (chosen === assigned?.plan) setUntil(assigned.until ?? until);
  }

  async function assign(reason: string | undefined, ifMatch: string | undefined) {
    const planUntil = (plan && until) || null;
    const body = { plan: endsOwnPlan ? undefined : plan || null, planUntil, reason };
    let updated = await update(id, body, ifMatch);
    for (const override of overrides.filter((one) => dropped.includes(keyOf(one)))) {
      updated = await api.call('deleteAccountOverride', {
        params: { id, pool: override.pool },
        query: { only: layerOf(override), reason },
        ifMatch: updated.etag,
      });
    }
    if (!updated.plan) return 'The account now has no plan.';
    const refusals = verdictOn(updated).state === 'ok' ? '' : ' It still has calls refused.';
    return `The account is now on ${updated.plan}.${refusals}`;
  }

  return (
    <WriteDialog
      title="Assign a plan"
      action="Save plan"
      disabled={plan === '' && !account?.assigned}
      {...subjectOf({ id, account })}
      write={assign}
      onClose={onClose}
    >
      <Text size="sm">
        An assigned plan wins over the one that the account's tokens give. It applies at once, to
        what was already used too.
      </Text>
      <div className="fields">
        <NativeSelect
          label="Plan"
          data-autofocus
          data={[{ value: '', label: `None: go by its token${fallback}` }, ...plans]}
          value={plan}
          onChange={(event) => choose(event.target.value)}
        />
        {plan && <EndInput value={until} onChange={setUntil} />}
      </div>
      {plan && until && (
        <Text size="sm">
          Then it goes {beneath ? `back to ${beneath}` : `by its token${fallback}`}.
        </Text>
      )}
      {plan && !until && assigned?.until && (
        <Text size="sm">
          This has no end. It replaces {assigned.plan}, which is assigned{' '}
          <Until at={assigned.until} />.
        </Text>
      )}
      <OverridesToDrop overrides={overrides} dropped={dropped} onChange={setDropped} />
    </WriteDialog>
  );
}

const DAYS = Array.from({ length: 31 }, (_, index) => String(index + 1));

function RenewalDialog({ id, account, onClose }: ActionProps & DialogProps) {
  const [renewsOn, setRenewsOn] = useState(account?.renewsOn ?? 1);

  async function write(reason: string | undefined, ifMatch: string | undefined) {
    await update(id, { renewsOn, reason }, ifMatch);
    return `The account's month now starts on ${describeRenewal(renewsOn)}.`;
  }

  return (
    <WriteDialog
      title="When does its month start?"
      action="Save day"
      {...subjectOf({ id, account })}
      write={write}
      onClose={onClose}
    >
      <Text size="sm">
        Its monthly limits and budgets start again on this day, in UTC, or on a shorter month's last
        day. This applies at once, to what was already used too.
      </Text>
      <NativeSelect
        label="Day of the month"
        data-autofocus
        data={DAYS}
        value={renewsOn}
        onChange={(event) => setRenewsOn(Number(event.target.value))}
      />
    </WriteDialog>
  );
}

/** Says what will happen to the account's requests once it is resumed. */
function prospectOf(account: AccountView): string {
  const { state } = verdictOn({ ...account, suspended: false });
  if (state === 'ok') return 'Its requests will be served again.';
  if (state !== 'no_pools') return 'Its requests will be served again, but it is at a limit now.';
  const cause = account.plan ? `the ${account.plan} plan gives no pools` : 'it has no plan';
  return `Its calls will still be refused, because ${cause}.`;
}

function SuspendDialog({ id, account, onClose }: ActionProps & DialogProps) {
  // Fixed on opening, so that another admin's change cannot turn the button into its opposite.
  const [suspended] = useState(!account?.suspended);
  const verb = suspended ? 'Suspend' : 'Resume';

  async function write(reason: string | undefined, ifMatch: string | undefined) {
    const updated = await update(id, { suspended, reason }, ifMatch);
    return suspended ? 'The account is suspended.' : `Resumed. ${prospectOf(updated)}`;
  }

  return (
    <WriteDialog
      title={`${verb} this account?`}
      action={`${verb} account`}
      isDestructive={suspended}
      {...subjectOf({ id, account })}
      write={write}
      onClose={onClose}
    >
      <Text size="sm">
        {suspended || !account
          ? 'Its requests will be refused until it is resumed. Nothing is deleted.'
          : prospectOf(account)}
      </Text>
    </WriteDialog>
  );
}

export function AccountActions(props: ActionProps) {
  const { id, account } = props;
  const { isAdmin, may } = useSession();
  return (
    <>
      <DialogButton dialog={(onClose) => <AssignDialog {...props} onClose={onClose} />}>
        Assign plan
      </DialogButton>
      <DialogButton dialog={(onClose) => <RenewalDialog {...props} onClose={onClose} />}>
        Renewal day
      </DialogButton>
      {isAdmin && (
        <DialogButton dialog={(onClose) => <SuspendDialog {...props} onClose={onClose} />}>
          {account?.suspended ? 'Resume' : 'Suspend'}
        </DialogButton>
      )}
      {account && may('eraseTasks') && (
        <DialogButton
          c="var(--mantine-color-error)"
          dialog={(onClose) => <EraseDialog id={id} onClose={onClose} />}
        >
          Erase tasks
        </DialogButton>
      )}
      {account && may('forget') && (
        <DialogButton
          c="var(--mantine-color-error)"
          dialog={(onClose) => <ForgetDialog id={id} onClose={onClose} />}
        >
          Forget
        </DialogButton>
      )}
    </>
  );
}
