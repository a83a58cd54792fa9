# The supervisor of a Windows host. It speaks protocol.py, less terminals and srt, and is written
# for Windows PowerShell 5.1 as well as PowerShell 7. A failure is thrown as `REASON DETAIL`.
#
# Given: stdin, supervisor, bundle, workerScript, and the other scripts of this folder.

$ErrorActionPreference = 'Stop'
$ProgressPreference = 'SilentlyContinue'
# Every pending read of a pipe takes a thread.
$null = [Threading.ThreadPool]::SetMinThreads(256, 16)
$waits = [Collections.ArrayList]::new()
$fates = @{}  # by job: started or barred, for good. This is why no command runs twice.
$clientDue = [long]::MaxValue  # 0 once it will not come back

function Get-Job($id) { if ($jobs[$id]) { $jobs[$id] } else { Read-Log $id } }

function Start-Wait($peer, $request, $job, $until) {
    $wait = @{ Peer = $peer; Request = $request; Job = $job; Until = $until; Began = $clock.ElapsedMilliseconds }
    $wait.Searched = [long[]]$request.offsets
    $null = $waits.Add($wait)
}

function Test-Until($wait) {
    foreach ($index in 0, 1) {
        $output = $wait.Job.Outputs[$index]
        if ($wait.Outcome -or $output.Size -le $wait.Searched[$index]) { continue }
        $start = [Math]::Max([long]$wait.Request.offsets[$index], $wait.Searched[$index] - 8KB)
        $wait.Searched[$index] = $output.Size
        $text = ConvertTo-Text (-join @(Get-Pieces $output $start $output.Size).Text)
        try { if ($wait.Until.IsMatch($text)) { $wait.Outcome = 'matched' } } catch { $wait.Outcome = 'too-slow' }
    }
    $wait.Outcome
}

function Test-WaitIsOver($wait) {
    $request, $waited = $wait.Request, ($clock.ElapsedMilliseconds - $wait.Began)
    if ($wait.Job.Stored -and $wait.Job.Status.state -eq 'running' -and $waited -gt $wait.Reread) {
        $wait.Job, $wait.Reread = (Read-Log $wait.Job.Id), ($waited + 200)
    }
    $job = $wait.Job
    $state = $job.Status.state
    if ($state -ne 'running' -and -not ($state -eq 'lingering' -and $request.lingering)) { return $true }
    if ($wait.Until -and (Test-Until $wait)) { return $true }
    $news = $job.Outputs[0].Size + $job.Outputs[1].Size - $request.offsets[0] - $request.offsets[1]
    if ($request.whole -and $news -gt 0 -and ($news -gt 1MB -or $waited -gt 50)) { return $true }
    $starting = -not $job.Stored -and -not $job.Began -and $waited -lt 25000
    $waited -ge 1000 * $request.seconds -and -not $starting
}

function Send-Answer($wait) {
    $request, $job = $wait.Request, $wait.Job
    foreach ($index in 0, 1) {
        $most = if ($request.whole) { 8MB } else { $request.most }
        foreach ($piece in Get-Ends $job.Outputs[$index] $request.offsets[$index] $most) {
            for ($at = 0; $at -lt $piece.Text.Length; $at += $maxBody) {
                $where = @{ kind = 'output'; id = $request.id; stream = $index + 1; offset = $piece.Offset + $at; line = $piece.Line }
                Send-Frame $wait.Peer $where $piece.Text.Substring($at, [Math]::Min($maxBody, $piece.Text.Length - $at))
            }
        }
    }
    # Until it has ended we have no checksum, and two hosts must not seem equal.
    $checksums = if ($job.Checksums) { $job.Checksums } else { (Get-Random), (Get-Random) }
    Send-Frame $wait.Peer ((Get-Report $job.Status $job.Deadline) + @{ kind = 'answer'; id = $request.id; checksums = $checksums; until = $wait.Outcome })
    if ($job.Status.state -in 'running', 'lingering' -and -not ($request.whole -or $request.person)) { Publish-Job $job }
}

function Invoke-Request($peer, $request, $body) {
    $id = $request.job
    $until = if ($request.until) { New-Pattern $request.until 0.2 }
    switch ($request.kind) {
        input {
            if (-not $peer.Inputs[$id]) { $peer.Inputs[$id] = [Text.StringBuilder]::new() }
            $null = $peer.Inputs[$id].Append($body)
        }
        run {
            if ($fates[$id]) { throw 'error this command was sent before' }
            $fates[$id] = 'started'
            $job = Start-Command $request ([string]$peer.Inputs[$id] + $body)
            $peer.Inputs.Remove($id)
            Start-Wait $peer $request $job $until
        }
        wait {
            if ($request.unconfirmed -and $id.StartsWith($supervisor + '_') -and $fates[$id] -ne 'started') {
                $fates[$id] = 'barred'
                throw 'unstarted'
            }
            $job = Get-Job $id
            if ($job.Sent -and -not $request.person) { $job.Sent = $request.offsets }
            if ($request.stop -and -not $job.Stored) { Stop-Command $job stop }
            elseif ($request.stop -and $job.Status.state -eq 'running') { [IO.File]::WriteAllText("$store/$id/stop", '') }
            elseif ($request.timeout -and -not $job.Stored) { Set-Deadline $job $request.timeout $request.key }
            Start-Wait $peer $request $job $until
        }
        done {
            $peer.Inputs.Remove($id)
            if ($jobs[$id] -and $request.keep) { $jobs[$id].Expires = $clock.ElapsedMilliseconds + $keptFor }
            elseif (-not $request.keep -and $jobs[$id].Status.state -in $null, 'ended') {
                $jobs.Remove($id)
                if ((Get-StoredStatus $id).state -eq 'ended') { [IO.Directory]::Delete("$store/$id", $true) }
            }
        }
        search {
            $job = Get-Job $id
            try { $streams = @(foreach ($output in $job.Outputs) { Search-Output $output $request }) }
            catch [Text.RegularExpressions.RegexMatchTimeoutException] { throw 'too-slow the pattern took over 1 s' }
            Send-Value $peer $request ((Get-Report $job.Status $job.Deadline) + @{ streams = $streams })
        }
        list { Send-Value $peer $request @{ rows = @(Get-Rows) } }
        bye { if ($id -eq $supervisor) { $script:clientDue = 1 } }
        default { throw 'error this host does not know that request' }
    }
}

function Invoke-Frame($peer, $frame) {
    try {
        if ("$($frame.Header.job)" -notmatch '^\w*$') { throw 'no-job' }
        Invoke-Request $peer $frame.Header $frame.Body
    } catch {
        $reason, $detail = "$_".Split([char[]]@(32), 2, 'None')
        if ($reason -cnotmatch '^[a-z-]+$') { $reason, $detail = 'error', "$_" }
        Send-Failure $peer $frame.Header $reason $detail
    }
}

# To the supervisor of an earlier login or of another client, if it is still there.
function Send-ToOwner($frame) {
    $id = "$($frame.Header.job)"
    $owner = $id.Split([char]95)[0]
    if ($owner -notmatch '^[0-9a-f]{8}$' -or $owner -eq $supervisor) { return $false }
    $isStoredWhole = [IO.File]::Exists("$store/$id/end") -and [IO.FileInfo]::new("$store/$id/0.log").Length -lt $storedEnds
    if ($isStoredWhole -or -not ($pipe = Connect-Supervisor $owner)) { return $false }
    $other = New-Peer $pipe $pipe
    $other.Asked = $frame
    $other.Outbox.Enqueue($frame.Raw)
    $true
}

function Step-Peer($peer) {
    foreach ($frame in Receive-Frames $peer) {
        if ($peer.Asked) {
            $channel.Outbox.Enqueue($frame.Raw)
            if ($frame.Header.kind -in 'answer', 'failed') { $peer.Asked = $null; Close-Peer $peer }
        } elseif ($peer -ne $channel -or -not (Send-ToOwner $frame)) { Invoke-Frame $peer $frame }
    }
    # If it has gone without an answer, its files are all that is left.
    if ($peer.Closed -and $peer.Asked.Header.id) { Invoke-Frame $channel $peer.Asked }
    $isSent = -not $peer.Outbox.Count -and (-not $peer.Sending -or $peer.Sending.IsCompleted)
    if ($peer.Asked -and -not $peer.Asked.Header.id -and $isSent) { Close-Peer $peer }
}

try { Remove-OldLogs } catch {}
$listener = Start-Listening
$channel = New-Peer $stdin ([Console]::OpenStandardOutput())
Send-Frame $channel @{ kind = 'hello'; boot = $boot; uptime = (Get-Uptime); running = @(Get-OwnersOfRunning) }
$startSpare = $true
while ($clientDue -or $jobs.Count -or $peers.Count) {
    if ($listener.Task.IsCompleted) {
        $pipe, $listener = $listener.Pipe, (Start-Listening)
        try { $null = New-Peer $pipe $pipe } catch { $pipe.Dispose() }
    }
    foreach ($peer in @($peers)) { try { Step-Peer $peer } catch { Close-Peer $peer } }
    $pending = @(foreach ($job in @($jobs.Values)) { Step-Command $job })
    foreach ($wait in @($waits)) {
        try {
            if (-not $wait.Peer.Closed -and -not (Test-WaitIsOver $wait)) { continue }
            if (-not $wait.Peer.Closed) { Send-Answer $wait }
        } catch { Send-Failure $wait.Peer $wait.Request error $_ }
        $waits.Remove($wait)
    }
    foreach ($peer in $peers) {
        Send-Outbox $peer
        $pending += $peer.Reading
        if ($peer.Sending) { $pending += $peer.Sending }
    }
    if ($startSpare -and -not $spare -and -not $channel.Closed) { $spare = Start-Worker }
    $startSpare = $false
    # After a lost link, only we can tell the client that a command never arrived.
    if ($channel.Closed -and $clientDue -eq [long]::MaxValue) {
        $clientDue = $clock.ElapsedMilliseconds + 600000
        foreach ($job in @($jobs.Values)) { if (-not $job.Sent) { Publish-Job $job } }
    }
    if ($clientDue -and $clientDue -lt $clock.ElapsedMilliseconds) {
        $clientDue = 0
        Close-Peer $channel
        foreach ($job in @($jobs.Values)) { Publish-Job $job }
    }
    if ($channel.Closed -and $spare) { try { $spare.Kill() } catch {}; $spare = $null }
    if ($jobs.Count -and $clock.ElapsedMilliseconds -gt $nextExpiry) { Remove-Expired; $nextExpiry = $clock.ElapsedMilliseconds + 1000 }
    $patience = if ($waits.Count) { 50 } elseif ($jobs.Count -or $channel.Closed) { 200 } else { -1 }
    $null = [Threading.Tasks.Task]::WaitAny([Threading.Tasks.Task[]]($pending + $listener.Task), $patience)
}
$listener.Pipe.Dispose()
