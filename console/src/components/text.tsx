import { Anchor, ColorSwatch, Group, Text, getThemeColor, useMantineTheme } from '@mantine/core';
import type { PropsWithChildren } from 'react';
import { Link } from 'react-router';
import { linkTo } from '../api/links';
import type { Look } from '../format/outcomes';
import { formatTime, type TimeStyle } from '../format/time';
import { useZone } from '../format/zone';

// Characters that would hide in an id, or make it read as another one.
const INVISIBLE = /[\p{Cc}\p{Cs}\p{Bidi_Control}\u200b\u2028\u2029\ufeff]/gu;

function escape(character: string): string {
  return `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
}

/** An id that someone else chose. It takes one line, unless `whole`. */
export function Name({ children, whole }: { children: string; whole?: boolean }) {
  const visible = children.replace(INVISIBLE, escape);
  return (
    <bdi className={whole ? 'wrapped' : 'one-line'} title={whole ? undefined : visible}>
      {visible}
    </bdi>
  );
}

export function TextLink({ to, children }: PropsWithChildren<{ to: string }>) {
  return (
    <Anchor component={Link} to={to}>
      {children}
    </Anchor>
  );
}

export function AccountLink({ id, whole }: { id: string; whole?: boolean }) {
  return (
    <Anchor component={Link} to={linkTo.account(id)} className={whole ? undefined : 'one-line'}>
      <Name whole={whole}>{id}</Name>
    </Anchor>
  );
}

/** A second, quieter line. */
export function Aside({ children }: PropsWithChildren) {
  return (
    <Text component="div" size="xs" c="dimmed" className="wrapped">
      {children}
    </Text>
  );
}

export function Time({ at, style = 'exact' }: { at: string; style?: TimeStyle }) {
  const { zone } = useZone();
  return (
    <time dateTime={at} title={at}>
      {formatTime(at, zone, style)}
    </time>
  );
}

export function Until({ at }: { at: string | null }) {
  if (at === null) return 'with no end';
  return (
    <>
      until <Time at={at} style="minute" />
    </>
  );
}

export function Status({ label, color }: Look) {
  const fill = getThemeColor(color, useMantineTheme());
  return (
    <Group gap={7} wrap="nowrap" className="nowrap">
      <ColorSwatch color={fill} size={9} withShadow={false} />
      {label}
    </Group>
  );
}
