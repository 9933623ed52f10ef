import { Checkbox, Group, SegmentedControl, Stack, Text } from '@mantine/core';
import { useState } from 'react';
import { readAgain } from '../api/holders';
import { Dialog, WriteForm, type DialogProps } from '../components/dialog';
import { Notice } from '../components/notice';
import { Name } from '../components/text';
import { EndInput } from '../components/time-input';
import { describeWritten, formatLimits, TOTAL, type Layer, type Limits } from '../contract';
import { useSession } from '../session/session';
import { draftOf, limitsOf, type Edits } from './draft';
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

const LAYER_CHOICES = [
  { value: 'temporary', label: 'Temporary override' },
  { value: 'permanent', label: 'Permanent override' },
];

/** Says what becomes of the layer that is not being edited. */
function describeEffect(target: Target, hasEnd: boolean): string {
  const other = layersOn(target)[hasEnd ? 'permanent' : 'temporary'];
  if (!other) return '';
  const kept = describeWritten(other.limits);
  return hasEnd
    ? `The override with no end (${kept}) stays, and returns when this one ends.`
    : `The temporary override (${kept}) stays on top of this one until it ends.`;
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
        A limit is a whole number of calls, 1 or more. A budget has a decimal point and at most six
        decimals.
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
  const [opened] = useState({ temporary, permanent });
  const [layer, setLayer] = useState<Layer>(temporary ? 'temporary' : 'permanent');
  const [edits, setEdits] = useState<Edits>({ rows: [] });
  const [chosenEnd, setChosenEnd] = useState<string>();
  const [keepsPool, setKeepsPool] = useState<boolean>();
  const [period, setPeriod] = useState('7d');
  const hasEnd = layer === 'temporary';

  /** The edits, made to the override as it is in this reading of the plan or account. */
  function overrideOn(reading: Target) {
    const layers = layersOn(reading);
    const beneath = limitsWith(reading, hasEnd ? layers.permanent : undefined);
    const draft = draftOf(reading, layer, edits);
    const own = limitsOf(draft, gateway.unit);
    const grant = beneath === null || (keepsPool ?? layers[layer]?.grant ?? false);
    // If the override has ended meanwhile, its old end is refused. It must not become permanent.
    const end = chosenEnd ?? (layers.temporary ?? opened.temporary)?.until;
    const until = hasEnd ? end : undefined;
    return { beneath, draft, isValid: own !== null, limits: formatLimits(own ?? []), grant, until };
  }

  function chooseEnd(end: string) {
    setLayer(end ? 'temporary' : 'permanent');
    setChosenEnd(end || undefined);
  }

  const { beneath, draft, isValid, limits, grant, until } = overrideOn(target);
  const heading = hasEnd && permanent ? 'After the end' : `In the ${inheritedFrom(target)}`;
  const place = { ...owner, pool, temporary: hasEnd, beneath: !hasEnd };
  const body = limits.length > 0 ? { ...place, limits, grant, from: period } : null;
  const replay = useReplay(body, target.view?.etag);

  async function save(reason: string | undefined, ifMatch: string | undefined) {
    // After a refusal, `ifMatch` can be newer than what the page has read.
    const isCurrent = ifMatch === target.view?.etag;
    const reading = isCurrent ? target : { ...target, ...(await readAgain(target)) };
    const { limits, grant, until } = overrideOn(reading);
    const override = { limits, grant, until, beneath: !hasEnd, reason };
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
        {opened.temporary && (
          <SegmentedControl
            aria-label="Which override to edit"
            size="xs"
            data={LAYER_CHOICES}
            value={layer}
            onChange={(chosen) => setLayer(chosen as Layer)}
          />
        )}
        <LimitList
          target={target}
          beneath={{ limits: beneath, heading }}
          inForce={limitsWith(target, permanent, hasEnd ? temporary : undefined)}
          draft={draft}
          onChange={setEdits}
        />
        <Guidance target={target} hasEnd={hasEnd} beneath={beneath} isValid={isValid} />
        {mayEdit && inherited && pool !== TOTAL && 'account' in owner && (
          <Checkbox
            label="Keep this pool even if the account's plan stops giving it"
            checked={grant}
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
          beside={<EndInput value={until ?? ''} onChange={chooseEnd} />}
          about={ownerName(target)}
          holder={target}
          initialReason={opened[layer]?.reason ?? opened.permanent?.reason}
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
