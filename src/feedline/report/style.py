"""The page's style sheet."""

STYLE = """
:root {
  color-scheme: light dark;
  --page: #f4f5f7; --panel: #fff; --ink: #181c24; --faint: #626a78; --rule: #e2e5ea;
  --accent: #2563eb; --bad: #dc2626;
}
.s0 { --c: var(--accent) } .s1 { --c: #ea7317 } .s2 { --c: #16a36a } .s3 { --c: #d6409f }
.s4 { --c: #9061f9 } .s5 { --c: #0fa5b8 } .s6 { --c: #b39500 } .s7 { --c: #858c99 }
@media (prefers-color-scheme: dark) {
  :root {
    --page: #111419; --panel: #1a1e26; --ink: #e7e9ee; --faint: #9aa2b1; --rule: #2c323d;
    --accent: #5b9bff; --bad: #f87171;
  }
}
* { box-sizing: border-box }
body {
  max-width: 1180px; margin: 0 auto; padding: 28px 16px 48px; overflow-wrap: anywhere;
  background: var(--page); color: var(--ink); font: 15px/1.45 system-ui, sans-serif;
}
h1 { margin: 0; font-size: 26px }
h2 { margin: 36px 0 10px; font-size: 19px }
h3 { margin: 0 0 8px; font-size: 14px }
.note { margin: -4px 0 12px; color: var(--faint); font-size: 13px }
header .note { margin: 2px 0 0; font-size: 15px }
code { font: 12px/1.5 ui-monospace, monospace; user-select: all }
.warning {
  padding: 12px 16px; border: 2px solid var(--bad); border-radius: 10px; font-weight: 600;
  background: color-mix(in srgb, var(--bad) 12%, var(--panel));
}
.bar { height: 6px; border-radius: 3px; background: var(--rule); overflow: hidden }
.bar div { height: 100%; background: var(--accent) }
header .bar { margin: 14px 0 18px }
td .bar { min-width: 36px }

.panel { min-width: 0; padding: 14px 16px; border: 1px solid var(--rule); border-radius: 10px;
  background: var(--panel) }
.tiles, .charts { display: flex; flex-wrap: wrap; gap: 12px }
.tiles > * { flex: 1 1 140px }
.pair, .stack, .gallery { display: grid; gap: 12px }
.tiles h3 { margin: 0; color: var(--faint); font-size: 13px; font-weight: 400 }
.tiles b { display: block; font-size: 26px }
.tiles small { display: block; color: var(--faint); font-size: 12px }
.charts > * { flex: 1 1 320px }
@media (min-width: 1020px) {  /* three to a row, the first taking up what is spare */
  .charts > :first-child:nth-last-child(3n + 1) { flex-basis: 100% }
  .charts > :first-child:nth-last-child(3n + 2) { flex: 2 1 652px }
}
.pair { grid-template-columns: repeat(auto-fit, minmax(min(440px, 100%), 1fr)) }
.pair > :nth-child(3) { grid-column: 1 / -1 }

.plot { padding: 20px 18px 24px 42px }
.plot > svg { display: block; width: 100%; height: 150px }
.pair .plot > svg { height: 240px }
svg:not(.name) { overflow: visible }
text { fill: var(--faint); font-size: 11px }
.grid { stroke: var(--rule) }
.mark { stroke: var(--faint); stroke-dasharray: 3 3 }
polyline { fill: none; stroke: var(--c); stroke-width: 1.75; stroke-linejoin: round;
  vector-effect: non-scaling-stroke }
circle { fill: var(--c) }
.legend { display: flex; flex-wrap: wrap; gap: 0 14px; font-size: 12px }
.legend span::before { content: "\\25CF\\A0"; color: var(--c) }

.scroll { max-height: 560px; overflow: auto }
table { border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums }
th { color: var(--faint); font-weight: 400 }
.list { width: 100% }
.list th { position: sticky; top: 0; background: var(--panel) }
.list :is(td, th) { padding: 5px 0 5px 10px; text-align: right; white-space: nowrap }
.list td { border-top: 1px solid var(--rule) }
.list tr > :first-child { min-width: 7em; padding-left: 0; text-align: left; white-space: normal }
.matrix th div { max-inline-size: 8em; overflow: hidden; text-overflow: ellipsis;
  white-space: nowrap }
.matrix thead th { padding-bottom: 6px; vertical-align: bottom }
.matrix thead div { margin: auto; writing-mode: vertical-rl; rotate: 180deg }
.matrix tbody th { padding-right: 8px; text-align: right }
.matrix td { --c: var(--bad); width: var(--cell); min-width: 26px; height: var(--cell);
  border: 1px solid var(--rule); text-align: center; white-space: nowrap; font-size: 12px;
  background: color-mix(in srgb, var(--c) var(--share, 0%), transparent) }
.matrix .right { --c: var(--accent) }

.gallery { grid-template-columns: repeat(auto-fill, minmax(128px, 1fr)) }
.gallery.large { grid-template-columns: repeat(auto-fill, minmax(250px, 1fr)) }
.gallery.strips { grid-template-columns: 1fr }
figure { min-width: 0; margin: 0; font-size: 13px }
figure img { display: block; width: 100%; height: auto; border-radius: 4px }
figure div { margin-bottom: 4px; overflow-x: auto }
.strips img { width: auto; max-width: max(100%, 720px) }
figure small { display: block; color: var(--faint); font-size: 11px }
.spike { display: grid; grid-template-columns: 21em 1fr; gap: 2px 16px; padding: 7px 0;
  font-size: 14px; align-items: baseline }
.spike + .spike { border-top: 1px solid var(--rule) }

@media (max-width: 700px) {
  .panel { padding: 12px }
  .spike { grid-template-columns: 1fr }
  table { font-size: 12px }
  .list :is(td, th) { padding-left: 6px }
  .list tr > :nth-child(6) { display: none }  /* a wide table's bar */
}
"""
