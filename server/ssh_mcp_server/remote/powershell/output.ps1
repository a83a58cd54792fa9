# Keeps the start and the end of a stream, and searches them, as stream.py and search.py do.

$keep = 16MB
$mostMatches = 2000

function New-Output {
    @{ Size = [long]0; Newlines = [long]0; Head = [Text.StringBuilder]::new(); Tail = [Text.StringBuilder]::new() }
}

function Measure-Newlines($text) { $text.Length - $text.Replace([string][char]10, '').Length }

function Add-Output($output, $text) {
    $part = if ($output.Head.Length -eq $output.Size -and $output.Size -lt $keep) { 'Head' } else { 'Tail' }
    $null = $output[$part].Append($text)
    if ($output.Tail.Length -gt $keep + 4MB) { $null = $output.Tail.Remove(0, $output.Tail.Length - $keep) }
    $output.Size += $text.Length
    $output.Newlines += Measure-Newlines $text
}

# What is still held of that range. A line of 0 is unknown.
function Get-Pieces($output, [long]$start, [long]$end) {
    $length = [Math]::Min($end, [long]$output.Head.Length) - $start
    if ($length -gt 0) {
        $line = 1 + (Measure-Newlines $output.Head.ToString(0, $start))
        @{ Offset = $start; Line = $line; Text = $output.Head.ToString($start, $length) }
    }
    $tailAt = $output.Size - $output.Tail.Length
    $start = [Math]::Max($start, $tailAt)
    if ($start -lt [Math]::Min($end, $output.Size)) {
        $rest = $output.Tail.ToString($start - $tailAt, $output.Size - $start)
        $line = if ($output.Uncounted) { 0 } else { 1 + $output.Newlines - (Measure-Newlines $rest) }
        @{ Offset = $start; Line = $line; Text = $rest.Substring(0, [Math]::Min($end, $output.Size) - $start) }
    }
}

function Get-Ends($output, [long]$start, [long]$most) {
    Get-Pieces $output $start ($start + $most)
    Get-Pieces $output ([Math]::Max($start + $most, $output.Size - $most)) $output.Size
}

function ConvertTo-Text($bytes) { $utf8.GetString($latin1.GetBytes($bytes)).Replace("`r`n", "`n") }

function New-Pattern($text, $seconds) {
    try { [regex]::new($text.Substring(1), 'Multiline', [TimeSpan]::FromSeconds($seconds)) }
    catch { throw "bad-pattern $($_.Exception.GetBaseException().Message)" }
}

function Search-Output($output, $request) {
    $blocks = @(Get-Pieces $output 0 $output.Size)
    $isWhole = $output.Head.Length + $output.Tail.Length -eq $output.Size
    if ($isWhole) { $blocks = @(@{ Line = 1; Text = $output.Head.ToString() + $output.Tail.ToString() }) }
    $count = $output.Newlines + [int]($blocks[-1].Text.Length -and $blocks[-1].Text[-1] -ne 10)
    $first = if ([long]$request.line -lt 0) { $count + $request.line + 1 } else { [long]$request.line }
    $first = [Math]::Max([long]1, $first)
    $found = @{ lines = $count; first = $first; matches = 0 }
    if (-not $isWhole) { $found.lost = (1 + (Measure-Newlines $blocks[0].Text)), $blocks[-1].Line }
    $found.passages = [Collections.ArrayList]::new()
    foreach ($block in $blocks) {
        $text = ConvertTo-Text $block.Text
        if ($request.find) { $text = $text -creplace $request.codes }
        $skip = [int][Math]::Max([long]0, $first - $block.Line)
        $start = $text.Length - "$($text.Split([char[]]@(10), $skip + 1, 'None')[$skip])".Length
        # What follows lost lines cannot be masked.
        if ($block.Offset) { $start = [Math]::Max($start, [Math]::Min([int]$request.context, [int]($text.Length * 0.75))) }
        if ($start -ge $text.Length) { continue }
        $number = $block.Line + (Measure-Newlines $text.Substring(0, $start))
        if ($request.find) { Add-Passages $text (Find-Rows $text $start $number $request $found) $request $found; continue }
        $found.first = $number
        $found.text = Get-Range $text $start ($start + $request.most + $request.context)
        $found.before = Get-Range $text ($start - $request.context) $start
        break
    }
    $found
}

function Get-Range($text, [int]$start, [int]$end) {
    $start = [Math]::Max($start, 0)
    $text.Substring($start, [Math]::Min($end, $text.Length) - $start)
}

function Get-LineStart($text, $at) { if ($at) { $text.LastIndexOf([char]10, $at - 1) + 1 } else { 0 } }

function Get-LineEnd($text, $at) {
    $end = $text.IndexOf([char]10, $at)
    if ($end -lt 0) { $text.Length } else { $end }
}

# By line: its number, where the part to show starts and ends, and 1 for a match.
function Find-Rows($text, $position, $number, $request, $found) {
    $pattern = New-Pattern $request.find 1
    $rows = [Collections.Generic.SortedDictionary[long, object]]::new()
    $size = 0
    while ($position -lt $text.Length -and ($match = $pattern.Match($text, $position)).Success) {
        if ($match.Index -eq $text.Length -and $text[-1] -eq 10) { break }
        if ($found.matches -eq $mostMatches) { $found.more = $true; break }
        $found.matches++
        $number += Measure-Newlines (Get-Range $text $position $match.Index)
        $start, $near = (Get-LineStart $text $match.Index), $number
        while ($start -and $near -gt $number - 2) { $start, $near = (Get-LineStart $text ($start - 1)), ($near - 1) }
        if ($size -gt $request.most -and -not $found.next) { $found.next = $number }
        for (; -not $found.next -and $near -le $number + 2 -and $start -lt $text.Length; $near++) {
            $end, $isMatch = (Get-LineEnd $text $start), ($near -eq $number)
            if ($isMatch) { $start = [Math]::Max([Math]::Min($match.Index - 125, $end - 500), $start) }
            $row = $near, $start, [Math]::Min($end, $start + 500), [int]$isMatch
            if (-not $rows.ContainsKey($near)) { $size += $row[2] - $start + 4 }
            if ($isMatch -or -not $rows.ContainsKey($near)) { $rows[$near] = $row }
            $start = $end + 1
        }
        $size += $request.context / 16  # which keeps an answer's context to about a megabyte
        $position, $number = ((Get-LineEnd $text $match.Index) + 1), ($number + 1)
    }
    , $rows
}

function Add-Passages($text, $rows, $request, $found) {
    $margin, $passage = (1 + $request.context), $null
    foreach ($row in $rows.Values) {
        if (-not $passage -or $row[1] - $margin -gt $end) {
            $at, $passage = [Math]::Max($row[1] - $margin, 0), @{ text = ''; rows = [Collections.ArrayList]::new() }
            $end = $at
            $null = $found.passages.Add($passage)
        }
        $null = $passage.rows.Add([long[]]($row[0], ($row[1] - $at), ($row[2] - $at), $row[3]))
        $passage.text += Get-Range $text $end ($row[2] + $margin)
        $end = $at + $passage.text.Length
    }
}
