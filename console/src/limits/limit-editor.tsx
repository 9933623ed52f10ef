import { Checkbox, Group, Stack, Text } from '@mantine/core';
import { useState } from 'react';
import { Dialog, WriteForm, type DialogProps } from '../components/dialog';
import { Notice } from '../components/notice';
import { Name } from '../components/text';
import { EndInput } from '../components/time-input';
import { describeWritten, formatLimits, replacedOn, TOTAL, type Limits } from '../contract';
import { useSession } from '../session/session';
import { draftOf, limitsOf } from './draft';
import { LimitList } from './limit-list';
import { ReplayPanel, useReplay } from './replay-panel';
import {
  inheritedFrom,
  layersOn,
  limitsWith,
  ownerName,
  setOverride,
  useMayEdit,
  type Target,
} from './target';

/** Says which existing overrides saving would replace or keep. */
function describeEffect(target: Target, hasEnd: boolean): string {
  const { permanent } = layersOn(target);
  const replaced = replacedOn(target.view?.overrides, target.pool, hasEnd);
  const listed = replaced.map(({ limits }) => describeWritten(limits)).join('; and ');
  const noun = replaced.length > 1 ? 'both earlier overrides' : 'the earlier override';
  const replacing = listed && `Saving replaces ${noun} (${listed}) with the one above. `;
  if (!hasEnd || !permanent) return replacing;
  const kept = describeWritten(permanent.limits);
  return `${replacing}The override with no end (${kept}) stays, and returns when this one ends.`;
}

interface GuidanceProps {
  target: Target;
  hasEnd: boolean;
  beneath: Limits | null;
  isValid: boolean;
}

function Guidance({ target, hasEnd, beneath, isValid }: GuidanceProps) {
  const mayEdit = useMayEdit(target);
  const source = inheritedFrom(target);
  if (!isValid) {
    return (
      <Notice tone="bad">
        A limit is a whole number of calls, 1 or more. A budget is above 0, with a decimal point and
        at most six decimals.
      </Notice>
    );
  }
  return (
    <Text size="sm" c="dimmed">
      {beneath
        ? 'A limit that is not set keeps the value to its left. '
        : `The ${source} does not give this pool, so this override grants it. `}
      {mayEdit ? describeEffect(target, hasEnd) : 'This only tries limits out; nothing is changed.'}
    </Text>
  );
}

/** Edits an override. An admin can save it after its replay has run; an auditor can only replay. */
export function LimitEditor({ target, onClose }: DialogProps & { target: Target }) {
  const { gateway } = useSession();
  const mayEdit = useMayEdit(target);
  const { owner, pool, inherited } = target;
  const { temporary, permanent } = layersOn(target);
  const earlier = temporary ?? permanent;
  const [draft, setDraft] = useState(() => draftOf(target, earlier, permanent));
  const [until, setUntil] = useState(earlier?.until ?? '');
  const [keepsPool, setKeepsPool] = useState(earlier?.grant ?? false);
  const [period, setPeriod] = useState('7d');

  const hasEnd = until !== '';
  const kept = hasEnd ? permanent : undefined;
  const beneath = {
    limits: limitsWith(target, kept),
    heading: kept ? 'After the end' : `In the ${inheritedFrom(target)}`,
  };
  const own = limitsOf(draft, gateway.unit);
  const limits = own ? formatLimits(own) : [];
  const grant = beneath.limits === null || keepsPool;
  const proposal = { ...owner, pool, limits, grant, temporary: kept !== undefined, from: period };
  const body = limits.length > 0 ? proposal : null;
  const replay = useReplay(body, target.view?.etag);

  async function save(reason: string | undefined, ifMatch: string | undefined) {
    const override = { limits, grant, reason, until: until || null };
    const { pools } = await setOverride(target, override, ifMatch);
    const inForce = pools.find((one) => one.pool === pool)?.limits ?? [];
    const finite = inForce.filter(({ limit }) => limit !== null).map(({ written }) => written);
    return `Saved. ${pool} now allows: ${finite.length > 0 ? describeWritten(finite) : 'Unlimited'}.`;
  }

  const title = (
    <Group component="span" gap={5}>
      Limits {pool === TOTAL ? 'across all pools' : `of the ${pool} pool`} for the{' '}
      {'plan' in owner ? 'plan' : 'account'} <Name>{ownerName(target)}</Name>
    </Group>
  );
  const panes = (
    <Group align="stretch" gap="lg">
      <Stack w={500} maw="100%" gap="sm">
        <LimitList
          target={target}
          beneath={beneath}
          inForce={limitsWith(target, permanent, temporary)}
          draft={draft}
          onChange={setDraft}
        />
        <Guidance target={target} hasEnd={hasEnd} beneath={beneath.limits} isValid={own !== null} />
        {mayEdit && inherited && pool !== TOTAL && 'account' in owner && (
          <Checkbox
            label="Keep this pool even if the account's plan stops giving it"
            checked={keepsPool}
            onChange={(event) => setKeepsPool(event.target.checked)}
          />
        )}
      </Stack>
      <ReplayPanel subject="limit" replay={body && replay} period={period} onPeriod={setPeriod} />
    </Group>
  );
  return (
    <Dialog title={title} isWide onClose={onClose}>
      {mayEdit ? (
        <WriteForm
          action="Save override"
          // A replay that fails must not stand between an admin and an urgent change.
          disabled={!body || !(replay.result ?? replay.error)}
          beside={<EndInput value={until} onChange={setUntil} />}
          about={ownerName(target)}
          holder={target}
          initialReason={earlier?.reason}
          write={save}
          onClose={onClose}
        >
          {panes}
        </WriteForm>
      ) : (
        panes
      )}
    </Dialog>
  );
}
